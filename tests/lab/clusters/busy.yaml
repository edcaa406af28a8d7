# A site that already uses hooks, the same bucket, and a template of its own.
Region: us-east-1
Image: {Os: alinux2023}

HeadNode:
    InstanceType: c6i.2xlarge   # agreed with finance
    Networking:
        SubnetId: subnet-0123456789abcdef0
    CustomActions:
        # The queue shares this one.
        OnNodeConfigured: &users
            Script: s3://my-bucket/site/users.sh  # LDAP
            Args:
            - 'café'
            - "007"
        OnNodeUpdated:
            Sequence:
            -   Script: s3://my-bucket/site/first.sh
            # Keep this order.
            -   Script: s3://my-bucket/site/second.sh
    Iam:
        S3Access:
        -   BucketName: my-bucket
            KeyName: site/*

# The queues.
Scheduling:
    Scheduler: slurm
    SlurmQueues:
    -   Name: queue1
        ComputeResources: [{Name: small, InstanceType: c6i.large, MaxCount: 550}]
        Networking: {SubnetIds: [subnet-0123456789abcdef0]}
        CustomActions:
            OnNodeConfigured: *users
AdditionalResources: https://my-bucket.s3.us-east-1.amazonaws.com/site/database.yaml
