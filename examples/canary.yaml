# Staging gets each change first. If it does not become healthy, it is rolled back, and production never sees it.
apiVersion: spaces.upbound.io/v1alpha1
kind: ResourceDistribution
metadata:
  name: shop
spec:
  controlPlaneSelector:
    labelSelectors: [{}]
  deletionPolicy: Delete
  rollout:
    waves:
      - name: canary
        selector:
          matchLabels:
            env: staging
        soak: 5s
    maxConcurrent: 1
    timeout: 30s
    onFailure: Rollback
  sources:
    - type: Inline
      inline:
        manifests:
          - apiVersion: apps/v1
            kind: Deployment
            metadata:
              name: shop
              namespace: default
            spec:
              selector:
                matchLabels:
                  app: shop
              template:
                metadata:
                  labels:
                    app: shop
                spec:
                  containers:
                    - name: web
                      image: nginx:1.29
