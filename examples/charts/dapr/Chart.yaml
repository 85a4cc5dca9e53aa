apiVersion: v2
name: dapr
description: Not Dapr. It stands in for Dapr's chart in local runs, with the names that Spaceport relies on.
version: 1.10.2
