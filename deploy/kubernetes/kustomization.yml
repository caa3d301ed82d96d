# Needs PostgreSQL, a Secret named `locksight` and an Ingress of yours; see docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [web.yml, worker.yml]
images:
  - name: locksight
    newName: registry.example.com/locksight
    newTag: 0.1.0
