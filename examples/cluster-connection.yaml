# Apply this to the cluster itself, after the output of `spaceport operator manifests`.
apiVersion: conductor.diagrid.io/v1beta1
kind: ClusterConnection
metadata:
  name: default
spec:
  clusterConfiguration:
    name: edge-1
    clusterType: prod
    labels:
      env: prod
    automaticAgentUpgrades: true
    certificateManagement:
      enabled: true
      renewEveryNumDays: 90
      preferredRenewalTime: { dayOfWeek: 0, hour: 23, minute: 0 }
  daprConfiguration:
    version: "1.15.5"
    namespace: dapr-system
    helmValues:
      global:
        logAsJson: true
    resourceRollout:
      rolloutAll: true
