greeting: Hello
replicas: 1
image: nginx:1.29-alpine
