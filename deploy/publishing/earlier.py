"""What was published for a cluster before, so that an upgrade can keep it."""

from __future__ import annotations

from typing import Any

from . import Refusal, say
from .aws import Aws
from .cluster_config import TEMPLATE, ClusterConfig
from .options import Options


class Earlier:
    """The options and the template, either of which may be empty."""

    def __init__(self, options: Options, template: Any) -> None:
        self.options, self.template = options, template

    @classmethod
    def in_config(cls, aws: Aws, config: ClusterConfig, cluster: str) -> Earlier:
        steps = config.installers()
        options = Options(steps[0].get("Args", []) if steps else [])
        nested = TEMPLATE.fullmatch(config.resources())
        if nested:
            return cls(options, read(aws, nested["bucket"], nested["key"]))
        if steps:
            bucket = steps[0]["Script"].split("/")[2]
            return cls(options, latest(aws, bucket, options.get("expect") or cluster))
        return cls(options, {})

    @classmethod
    def in_bucket(cls, aws: Aws, bucket: str, cluster: str) -> Earlier:
        earlier = cls(Options([]), latest(aws, bucket, cluster))
        if "Metadata" in earlier.template:
            earlier.options = Options(earlier.template["Metadata"]["Headwatch"]["Args"])
        # The first release noted no options. These two show in its template, and the head has the rest.
        elif earlier.existing_topic():
            earlier.options.set("alerts-by", "alarms")
        elif "AlarmActions" in earlier.properties("CriticalFindingsAlarm"):
            earlier.options.set("logs-route")
        return earlier

    def properties(self, resource: str) -> Any:
        resources = self.template.get("Resources", {})
        return resources.get(resource, {}).get("Properties", {})

    def cluster(self) -> str:
        dimensions = self.properties("HeartbeatAlarm").get("Dimensions", [{}])
        named = self.options.get("cluster") or self.options.get("expect")
        return str(dimensions[0].get("Value", named))

    def existing_topic(self) -> str:
        """The topic of the alarms, unless the template made it."""
        if not self.template:
            by_alarms = self.options.get("alerts-by") == "alarms"
            return self.options.get("topic-arn") if by_alarms else ""
        topic = self.template.get("Outputs", {}).get("TopicArn", {}).get("Value")
        return topic if isinstance(topic, str) else ""


def latest(aws: Aws, bucket: str, cluster: str) -> Any:
    try:
        key = aws.latest_template(bucket, cluster)
    except Refusal as reason:
        raise Refusal(
            f"cannot list s3://{bucket} for the subscribers that must be kept: {reason}"
        ) from None
    return read(aws, bucket, key) if key else {}


def read(aws: Aws, bucket: str, key: str) -> Any:
    try:
        template = aws.read_json(bucket, key)
    except (Refusal, ValueError) as reason:
        raise Refusal(
            f"cannot read s3://{bucket}/{key}, which lists the subscribers that must be kept: {reason}\n"
            "If it is lost, put back what `aws cloudformation get-template` gives for the nested stack."
        ) from None
    say(f"keeping the options and subscribers of s3://{bucket}/{key}")
    return template
