apiVersion: v2
name: fleetnode
description: Sizes AWS Auto Scaling groups from Kubernetes fleets' replica decisions, one boot time ahead
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [autoscaler, aws, agones]
