{{- $tls := .Values.dapr_sentry.tls }}
apiVersion: v1
kind: Secret
metadata:
  name: dapr-trust-bundle
{{- if $tls.root.certPEM }}
stringData:
  ca.crt: {{ quote $tls.root.certPEM }}
  issuer.crt: {{ quote $tls.issuer.certPEM }}
  issuer.key: {{ quote $tls.issuer.keyPEM }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dapr-trust-bundle
{{- if $tls.root.certPEM }}
data:
  ca.crt: {{ quote $tls.root.certPEM }}
{{- end }}
{{- range list "dapr-sentry" "dapr-operator" "dapr-sidecar-injector" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ . }}
  labels: { app: {{ . }} }
spec:
  selector:
    matchLabels: { app: {{ . }} }
  template:
    metadata:
      labels: { app: {{ . }} }
    spec:
      containers:
        - { name: {{ . }}, image: {{ quote $.Values.image }} }
{{- end }}
