"""Which calls into libraries wait, and for how long."""

import pytest

from tests.rules.harness import as_if_new, scan
from tests.rules.samples import HEAD, method

IMPORTS = """
"bufio"; "bytes"; "compress/gzip"; "context"; "crypto/tls"; "database/sql"; "encoding/json"; "fmt"
"io"; "net"; "net/http"; "net/rpc"; "net/smtp"; "os"; "os/exec"; "time"
"example.com/queue"
"github.com/aws/aws-sdk-go-v2/service/s3"
olds3 "github.com/aws/aws-sdk-go/service/s3"
"github.com/cenkalti/backoff/v5"
"github.com/jackc/pgx/v5/pgxpool"
"github.com/redis/go-redis/v9"
clientv3 "go.etcd.io/etcd/client/v3"
"google.golang.org/grpc"
"k8s.io/apimachinery/pkg/util/wait"
"k8s.io/client-go/dynamic"
"k8s.io/client-go/dynamic/dynamicinformer"
"k8s.io/client-go/dynamic/dynamiclister"
"k8s.io/client-go/kubernetes"
"k8s.io/client-go/util/retry"
"k8s.io/client-go/util/workqueue"
""".replace("; ", "\n")


def waits(before, call, more="", **options):
    source = HEAD.replace('"time"', IMPORTS) + more
    source += method(before, "b.mu.Lock()", "defer b.mu.Unlock()", call)
    report = as_if_new(scan(source, **options))
    assert not report.skipped
    return [finding for finding in report.findings if finding.rule == "blocking-under-lock"]


@pytest.mark.parametrize(
    ("before", "call", "noun"),
    [
        ("r, _ := http.Get(url)", "io.ReadAll(r.Body)", "HTTP body"),
        ("r, _ := http.DefaultClient.Do(q)", "io.Copy(io.Discard, r.Body)", "HTTP body"),
        ("var r *http.Response; z, _ := gzip.NewReader(r.Body)", "io.ReadAll(z)", "HTTP body"),
        ("var r *http.Request", "json.NewDecoder(r.Body).Decode(v)", "HTTP body"),
        ("var c net.Conn; var r io.Reader = c", "r.Read(p)", "network I/O"),
        ("var c net.Conn", "io.ReadFull(c, p)", "network I/O"),
        ("var c *net.TCPConn", 'fmt.Fprintf(c, "")', "network I/O"),
        ("c, _ := tls.Dial(n, a, nil)", "io.Copy(c, os.Stdin)", "network I/O"),
        ("var c net.Conn; s := bufio.NewScanner(c)", "s.Scan()", "network I/O"),
        ("var c net.Conn; w := bufio.NewWriter(c)", "w.Flush()", "network I/O"),
        ("c, _ := net.ListenUDP(n, a)", "c.ReadFromUDP(p)", "network I/O"),
        ("", "smtp.SendMail(a, nil, f, t, m)", "network I/O"),
        ("l, _ := net.ListenTCP(n, a)", "l.AcceptTCP()", "network connection"),
        ("l, _ := tls.Listen(n, a, nil)", "l.Accept()", "network connection"),
        ("var l *net.UnixListener", "l.Accept()", "network connection"),
        ("s := &http.Server{}", "s.Shutdown(ctx)", "graceful shutdown"),
        ("s := grpc.NewServer()", "s.GracefulStop()", "graceful shutdown"),
        ("s := &http.Server{}", "s.ListenAndServe()", "accept loop"),
        ("", "net.DefaultResolver.LookupNetIP(ctx, n, h)", "DNS"),
        ("", "net.LookupMX(h)", "DNS"),
        ("c, _ := rpc.DialHTTP(n, a)", "c.Call(m, in, out)", "RPC"),
        ("var s grpc.ServerStream", "s.SendMsg(m)", "RPC"),
        ("var s grpc.BidiStreamingClient[In, Out]", "s.Recv()", "RPC"),
        ("var s grpc.ClientStreamingClient[In, Out]", "s.CloseAndRecv()", "RPC"),
        ("c, _ := clientv3.New(config)", "c.Get(ctx, k)", "RPC"),
        ("c, _ := clientv3.New(config)", "c.KV.Txn(ctx).If(a).Then(p).Commit()", "RPC"),
        ("db, _ := sql.Open(d, s)", "db.Conn(ctx)", "database"),
        ("var db *sql.DB; c, _ := db.Conn(ctx)", "c.ExecContext(ctx, q)", "database"),
        ("var db *sql.DB; rows, _ := db.Query(q)", "rows.Next()", "database"),
        ("c := redis.NewClient(o)", "c.Get(ctx, k)", "database"),
        ("c := redis.NewClient(o); p := c.Pipeline()", "p.Exec(ctx)", "database"),
        ("p, _ := pgxpool.New(ctx, s)", "p.Query(ctx, q)", "database"),
        ("c := s3.New(o)", "c.HeadObject(ctx, in)", "HTTP request"),
        ("c := s3.NewFromConfig(o)", "c.GetObject(ctx, in)", "HTTP request"),
        ("c := olds3.New(o)", "c.PutObjectWithContext(ctx, in)", "HTTP request"),
        ("var c *s3.Client; o, _ := c.GetObject(ctx, in)", "io.ReadAll(o.Body)", "HTTP body"),
        ("q := workqueue.NewTyped[string]()", "q.Get()", "work queue"),
        ("var q workqueue.TypedRateLimitingInterface[string]", "q.Get()", "work queue"),
        ("var c dynamic.Interface", "c.Resource(r).Namespace(n).List(ctx, o)", "Kubernetes"),
        ("var c kubernetes.Interface", "c.CoreV1().RESTClient().Get().Do(ctx)", "Kubernetes"),
        ("out, _ := exec.Command(n).StdoutPipe()", "io.ReadAll(out)", "subprocess"),
        ("c := exec.Command(n)", "c.Process.Wait()", "subprocess"),
        ("", "backoff.Retry(ctx, nil)", "retry"),
    ],
)
def test_a_call_that_waits(before, call, noun):
    [finding] = waits(before, call)
    assert noun in finding.message


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("r, _ := http.Post(url, t, nil)", 'r.Header.Get("ETag")'),
        ("r, _ := http.Get(url)", "r.Body.Close()"),
        ("err := wait.PollImmediate(a, t, nil)", "err.Error()"),
        ("err := wait.PollUntilContextCancel(ctx, a, true, nil)", "err.Error()"),
        ("", "backoff.RetryAfter(3)"),
        ("var l dynamiclister.Lister", "l.Namespace(n).Get(k)"),
        ("var f dynamicinformer.DynamicSharedInformerFactory", "f.ForResource(r).Lister().List(s)"),
        ("var c dynamic.Interface; o, _ := c.Resource(r).Get(ctx, n, x)", "o.Labels.Get(k)"),
        ("var c kubernetes.Interface", "c.CoreV1().RESTClient().Get().Name(n)"),
        ("var c *s3.Client; o, _ := c.GetObject(ctx, in)", "o.ResultMetadata.Get(k)"),
        ("var c *olds3.S3", "c.GetObjectRequest(in)"),
        ("c := redis.NewClient(o); r := c.Get(ctx, k)", "r.Result()"),
        ("c := redis.NewClient(o); p := c.Pipeline()", "p.Set(ctx, k, v, 0)"),
        ("c, _ := clientv3.New(config)", "c.Txn(ctx).If(a)"),
        ("q := workqueue.NewTyped[string]()", "q.Add(k)"),
        ("var c *rpc.Client", "c.Go(m, in, out, nil)"),
        ("c, _ := net.DialUDP(n, nil, a)", "c.Write(p)"),
        ("var c net.Conn", "bufio.NewReader(c)"),
        ("var c net.Conn; w := bufio.NewWriter(c)", 'fmt.Fprintf(w, "")'),
        ("var c net.Conn; var w io.Writer = c; if x { w = os.Stdout }", "io.WriteString(w, s)"),
        ("var r io.Reader", "io.ReadAll(r)"),
        ("var r io.Reader = bytes.NewReader(p); r = bufio.NewReader(r)", "io.ReadAll(r)"),
        ("", "sql.Open(d, s)"),
    ],
)
def test_a_call_that_does_not_wait(before, call):
    assert waits(before, call) == []


@pytest.mark.parametrize(
    ("call", "seconds"),
    [
        ("wait.PollImmediate(time.Second, time.Minute, nil)", 60),
        ("wait.PollImmediate(time.Second, 0, nil)", None),
        ("wait.PollWithContext(ctx, time.Second, 0, nil)", None),
        ("poll(0)", None),
        ("poll(time.Minute)", 60),
        ("wait.PollUntilContextTimeout(ctx, time.Second, 0, true, nil)", 0),
        ("retry.OnError(wait.Backoff{Steps: 3, Duration: time.Second, Jitter: 0.5}, nil, nil)", 3),
        ("retry.OnError(wait.Backoff{Steps: 3, Duration: time.Second, Jitter: j}, nil, nil)", None),
    ],
)
def test_the_bound_of_a_wait(call, seconds):
    poll = "func poll(limit time.Duration) { wait.Poll(time.Second, limit, nil) }\n"
    [finding] = waits("", call, poll)
    assert finding.wait_seconds == seconds
    assert (finding.severity == "note") == (seconds == 0)


@pytest.mark.parametrize(
    ("before", "call", "pattern"),
    [
        ("c := queue.Dial()", "c.Topic(n).Send(m)", "example.com/queue.Dial*"),
        ("c := queue.Dial()", "c.Send(m)", "example.com/*.Send"),
        ("c := redis.NewClient(o)", "c.Info(ctx)", "github.com/redis/go-redis/v9.NewClient.*"),
        ("c := redis.NewClient(o)", "c.Info(ctx)", "github.com/redis/go-redis/v9.Client.Info"),
    ],
)
def test_a_configured_star_matches_anything(before, call, pattern):
    assert waits(before, call) == []
    assert len(waits(before, call, blocking_calls=(pattern,))) == 1
