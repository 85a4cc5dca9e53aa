# What every cluster should have. `npm start` rolls this out.
apiVersion: spaces.upbound.io/v1alpha1
kind: ResourceDistribution
metadata:
  name: baseline
  namespace: default
spec:
  controlPlaneSelector:
    labelSelectors:
      - {} # Every space of the group. For some of them: - matchLabels: { env: prod }
  sources:
    - type: Inline
      inline:
        manifests:
          - apiVersion: v1
            kind: Namespace
            metadata:
              name: platform
          - apiVersion: v1
            kind: ConfigMap
            metadata:
              name: settings
              namespace: platform
            data:
              log-level: info
          - apiVersion: networking.k8s.io/v1
            kind: NetworkPolicy
            metadata:
              name: same-namespace-only
              namespace: platform
            spec:
              podSelector: {}
              ingress:
                - from:
                    - podSelector: {}
