# A Helm chart on every cluster, with values that differ for each.
# `npm start` serves examples/charts as the HelmRepository "examples".
apiVersion: k0rdent.mirantis.com/v1beta1
kind: ServiceTemplate
metadata:
  name: greeter-1
  namespace: default
spec:
  helm:
    chartSpec:
      chart: greeter
      version: 1.x
      sourceRef:
        kind: HelmRepository
        name: examples
---
apiVersion: k0rdent.mirantis.com/v1beta1
kind: MultiClusterService
metadata:
  name: greeter
spec:
  clusterSelector:
    matchExpressions:
      - key: env
        operator: Exists
  serviceSpec:
    syncMode: ContinuousWithDriftDetection
    services:
      - name: greeter
        template: greeter-1
        values: |
          greeting: Hello from {{ .Cluster.metadata.name }} in {{ .Space.region | default "no region" }}
          replicas: {{ if eq .Cluster.metadata.labels.env "prod" }}3{{ else }}1{{ end }}
