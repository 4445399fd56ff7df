# The queue of `--interruption-queue`, the rules that fill it, and the IAM policy for reading it.
#   aws cloudformation deploy --stack-name fleetnode-my-cluster --capabilities CAPABILITY_IAM \
#     --template-file deploy/interruption-queue.yaml --parameter-overrides ClusterName=my-cluster
AWSTemplateFormatVersion: "2010-09-09"
Description: Sends EC2's Spot and maintenance notices to one cluster's fleetnode.

Parameters:
  ClusterName:
    Type: String
    Description: Readers compete for messages, so each cluster has its own queue, fleetnode-ClusterName.
    AllowedPattern: "[A-Za-z0-9_-]{1,70}"

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: {"Fn::Sub": "fleetnode-${ClusterName}"}
      # Maintenance is announced once, days ahead, so it must outlast an outage of fleetnode.
      MessageRetentionPeriod: 345600
      # EventBridge cannot deliver to a queue that has the AWS-managed KMS key.
      SqsManagedSseEnabled: true

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
      Targets:
        - {Id: fleetnode, Arn: {"Fn::GetAtt": [Queue, Arn]}}

  MaintenanceRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets:
        - {Id: fleetnode, Arn: {"Fn::GetAtt": [Queue, Arn]}}

  # Whoever can send to the queue can have nodes closed and replaced.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: Queue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: TheRulesSend
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              ArnEquals:
                aws:SourceArn: [{"Fn::GetAtt": [SpotRule, Arn]}, {"Fn::GetAtt": [MaintenanceRule, Arn]}]
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: "sqs:*"
            Resource: {"Fn::GetAtt": [Queue, Arn]}
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadQueue
            Effect: Allow
            Action: ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"]
            Resource: {"Fn::GetAtt": [Queue, Arn]}

Outputs:
  QueueUrl:
    Description: For --interruption-queue, or the chart's interruptionQueue.
    Value: {Ref: Queue}
  PolicyArn:
    Description: Attach it to fleetnode's role.
    Value: {Ref: ReadPolicy}
