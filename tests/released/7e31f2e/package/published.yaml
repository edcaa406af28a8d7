# Merge this into the config of demo, and run pcluster create-cluster.
HeadNode:
  CustomActions:
    OnNodeConfigured:
      Script: s3://my-bucket/headwatch/0.1.0-c0e9b461/install.sh
      Args: ["--source", "s3://my-bucket/headwatch/0.1.0-c0e9b461", "--topic-arn", "arn:aws:sns:us-east-1:000000000000:headwatch-demo", "--max-threads", "64", "--watch-only", "--logs-route"]
    OnNodeUpdated:
      Script: s3://my-bucket/headwatch/0.1.0-c0e9b461/install.sh
      Args: ["--source", "s3://my-bucket/headwatch/0.1.0-c0e9b461", "--topic-arn", "arn:aws:sns:us-east-1:000000000000:headwatch-demo", "--max-threads", "64", "--watch-only", "--logs-route"]
  Iam:
    S3Access:
      - BucketName: my-bucket
        KeyName: headwatch/*
AdditionalResources: https://my-bucket.s3.us-east-1.amazonaws.com/headwatch/templates/demo-fe29ab5b.json
