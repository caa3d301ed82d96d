"""Generated programs that repeat one shape `n` times, to see how the analysis's work grows."""

HEAD = """package p
import ("sync"; "sync/atomic"; "time")
var _, _ = time.Second, atomic.AddInt32
"""
LOCKED = "s.mu.Lock(); defer s.mu.Unlock()"
STORE = f"""type S struct {{
    mu sync.RWMutex; v int; m map[int]*S; ch chan int; c *sync.Cond; wg sync.WaitGroup
    f func(); on bool
}}
func (s *S) Put(k int) {{ {LOCKED}; s.v++; s.m[k] = s }}
"""
SHAPES = {}


def shape(function):
    SHAPES[function.__name__] = lambda n: HEAD + function(n)
    return function


def each(n, *lines):
    """`#` is the turn's number, `@` the next turn's, and `~` stands for locking the receiver."""
    turn = "\n".join(lines).replace("~", LOCKED) + "\n"
    return "".join(turn.replace("#", str(i)).replace("@", str(i + 1)) for i in range(n))


@shape
def implementations(n):
    return (
        "type I interface{ Do() }\ntype S struct { mu sync.Mutex; i I }\n"
        f"func (s *S) Use(i I) {{ {LOCKED}; s.i = i }}\n"
    ) + each(
        n,
        "type T# struct { mu sync.Mutex; v int }",
        "func (s *T#) Do() { ~; s.v++ }",
        "func Add#(s *S) { s.Use(&T#{}) }",
        "func (s *S) Tell#(x I) { ~; s.i.Do(); x.Do() }",
        "func Peek#(s *S) { s.Tell#(s.i) }",
    )


@shape
def nested_locks(n):
    return f"type T{n} struct{{}}\nfunc (s *T{n}) Do() {{}}\n" + each(
        n,
        "type T# struct { mu sync.Mutex; next *T@; v int }",
        "func (s *T#) Do() { ~; s.v++; s.next.Do() }",
    )


@shape
def cycles_through_one_lock(n):
    return STORE + each(
        n,
        "type T# struct { mu sync.Mutex; up *S; v int }",
        "func (s *T#) Up() { ~; s.v++; s.up.Put(1) }",
        "func (s *T#) Add() { ~; s.v++ }",
        "func (s *S) Down#(t *T#) { ~; t.Add() }",
    )


@shape
def one_cycle_in_many_places(n):
    return f"{STORE}type T struct {{ mu sync.Mutex; up *S }}\n" + each(
        n,
        "func (s *T) Up#() { ~; s.up.Put(#) }",
        "func (s *S) Down#(t *T) { ~; t.mu.Lock(); t.mu.Unlock() }",
    )


@shape
def mutexes_of_one_struct(n):
    fields = each(n, "mu# sync.Mutex; f# int")
    return f"type S struct {{\n{fields}}}\n" + each(
        n, "func (s *S) Set#() { s.mu#.Lock(); s.f#++; s.mu#.Unlock() }"
    )


@shape
def fields_of_one_struct(n):
    return f"type S struct {{\nmu sync.Mutex\n{each(n, 'f# int')}}}\n" + each(
        n, "func (s *S) Add#() { ~; s.f#++ }", "func (s *S) Get#() int { return s.f# }"
    )


@shape
def bare_reads(n):
    return STORE + each(
        n, "func (s *S) Add#() { ~; s.v++ }", "func (s *S) Get#() int { return s.v }"
    )


@shape
def bare_writes_in_goroutines(n):
    return STORE + each(
        n,
        "func (s *S) Get#() int { ~; return s.v }",
        "func (s *S) Start#() { go func() { for range s.ch { s.v++ } }() }",
    )


@shape
def writes_under_a_read_lock(n):
    return STORE + each(n, "func (s *S) Add#() { s.mu.RLock(); defer s.mu.RUnlock(); s.v++ }")


@shape
def sleepers(n):
    return STORE + each(
        n,
        "func (s *S) Nap#() { ~; s.v++; time.Sleep(5 * time.Second) }",
        "func (s *S) Get#() int { ~; return s.v }",
    )


@shape
def senders_and_receivers(n):
    return STORE + each(
        n,
        "func (s *S) Send#() { ~; s.ch <- s.v }",
        "func (s *S) Start#() { go func() { for k := range s.ch { s.Put(k) } }() }",
    )


@shape
def joins(n):
    return STORE + each(
        n,
        "func (s *S) Start#() { s.wg.Add(1); go func() { defer s.wg.Done(); s.Put(#) }() }",
        "func (s *S) Stop#() { ~; s.wg.Wait() }",
    )


@shape
def conditions(n):
    return f"{STORE}func New() *S {{ s := &S{{}}; s.c = sync.NewCond(&s.mu); return s }}\n" + each(
        n,
        "func (s *S) Await#() { ~; for s.v == # { s.c.Wait() }; s.v-- }",
        "func (s *S) Wake#() { ~; s.v++; s.c.Broadcast() }",
    )


@shape
def double_locks(n):
    return STORE + each(n, "func (s *S) Twice#() { ~; s.Put(#) }")


@shape
def leaks(n):
    return STORE + each(n, "func (s *S) Try#() { s.mu.Lock(); if s.on { return }; s.mu.Unlock() }")


@shape
def escapes(n):
    return STORE + each(
        n,
        "func (s *S) All#() map[int]*S { ~; return s.m }",
        "func (s *S) Drop#() { ~; delete(s.m, #) }",
        "func Walk#(s *S) { for range s.All#() {} }",
    )


@shape
def checks_then_acts(n):
    return f"{STORE}func (s *S) has(k int) bool {{ {LOCKED}; return s.m[k] != nil }}\n" + each(
        n, "func (s *S) Ensure#(k int) { if !s.has(k) { s.Put(k) } }"
    )


@shape
def callers_of_one_helper(n):
    return f"{STORE}// The caller must hold s.mu.\nfunc (s *S) bump() {{ s.v++ }}\n" + each(
        n, "func (s *S) Good#() { ~; s.bump() }", "func (s *S) Bad#() { s.bump() }"
    )


@shape
def chain_of_calls(n):
    return f"{STORE}func (s *S) Top() {{ {LOCKED}; s.f0() }}\nfunc (s *S) f{n}() {{}}\n" + each(
        n, "func (s *S) f#() { s.v++; s.f@() }"
    )


@shape
def ring_of_calls(n):
    return f"{STORE}func (s *S) F{n}() {{ s.F0() }}\n" + each(
        n, "func (s *S) F#() { s.Put(#); if s.on { s.F@() } }"
    )


@shape
def stored_callbacks(n):
    return STORE + each(
        n,
        "func (s *S) Hook#() { ~; s.f = func() { s.Put(#) } }",
        "func (s *S) Fire#() { ~; s.f() }",
    )


@shape
def closures_for_one_helper(n):
    return f"{STORE}func (s *S) with(f func()) {{ {LOCKED}; f() }}\n" + each(
        n, "func (s *S) Add#() { s.with(func() { s.v++ }) }"
    )


@shape
def flags(n):
    return STORE + each(
        n,
        "func (s *S) Set#() { ~; if s.on { return }; s.v = #; s.on = true }",
        "func (s *S) Get#() int { s.mu.Lock(); on := s.on; s.mu.Unlock()",
        "if on { return s.v }; return 0 }",
    )


@shape
def package_variables(n):
    return each(
        n,
        "var mu# sync.Mutex",
        "var v# int",
        "func Add#() { mu#.Lock(); v#++; mu#.Unlock() }",
        "func Get#() int { return v# }",
    )


@shape
def one_long_function(n):
    steps = each(n, "s.mu.Lock(); if s.v == # { s.m[#] = s }; s.mu.Unlock(); s.Put(s.v)")
    return f"{STORE}func (s *S) Run() {{\n{steps}}}\n"


@shape
def one_long_region(n):
    steps = each(n, "if s.v == # { s.v++; s.step#() }")
    return f"{STORE}func (s *S) Run() {{ {LOCKED}\n{steps}}}\n" + each(
        n, "func (s *S) step#() { s.v--; time.Sleep(time.Second) }"
    )


@shape
def one_starter(n):
    steps = each(n, "go s.serve#()")
    return f"{STORE}func (s *S) Start() {{ s.v = 0\n{steps}}}\n" + each(
        n, "func (s *S) serve#() { for range s.ch { s.Put(s.v) } }"
    )
