# A small whole cluster. Replace the subnet, and give this file to deploy/publish, which adds headwatch.
Region: us-east-1
Image:
  Os: alinux2023 # alinux2 on ParallelCluster 3.9 and earlier
HeadNode:
  InstanceType: c6i.2xlarge
  Networking:
    SubnetId: subnet-0123456789abcdef0
Scheduling:
  Scheduler: slurm
  SlurmQueues:
    - Name: queue1
      ComputeResources:
        - Name: c6ilarge
          InstanceType: c6i.large
          MaxCount: 550
      Networking:
        SubnetIds: [subnet-0123456789abcdef0]
