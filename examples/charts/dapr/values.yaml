image: stand-in:1
dapr_sentry:
  tls:
    root: {}
    issuer: {}
