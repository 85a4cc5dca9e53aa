# An Unleash server on the management cluster, usable from the production clusters.
# docs/federation.md has what it needs first.
apiVersion: unleash.nais.io/v1
kind: Unleash
metadata:
  name: flags
  namespace: default
spec:
  url: https://flags.example.com
  federation:
    enabled: true
    clusters: [cluster-2, cluster-3]
    namespaces: [default]
    secretNonce: example
