# An AWS account whose EKS clusters Spaceport may be granted. docs/providers.md has the other clouds.
apiVersion: spaceport.dev/v1alpha1
kind: CloudAccount
metadata:
  name: production
spec:
  aws:
    roleArn: arn:aws:iam::444455556666:role/spaceport
    regions: [eu-west-1, us-east-1]
