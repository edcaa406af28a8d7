"""moto's EC2 and DynamoDB on loopback, with what ParallelCluster's control plane expects there.

The lab steers it through files in /run/ec2. While `refusal` holds "CODE message", launches fail so.
`console` is what every instance has printed. `running` lists the instances that are alive.
"""

import base64
import io
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from wsgiref.types import StartResponse, WSGIEnvironment

import boto3
from moto.core import DEFAULT_ACCOUNT_ID
from moto.ec2.models import ec2_backends
from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    create_backend_app,
)
from werkzeug.serving import make_server

FILES = Path("/run/ec2")
MOTO = DomainDispatcherApplication(create_backend_app)


def answer(respond: StartResponse, status: str, xml: str) -> list[bytes]:
    respond(status, [("Content-Type", "text/xml")])
    return [xml.encode()]


def list_running() -> None:
    instances = ec2_backends[DEFAULT_ACCOUNT_ID]["us-east-1"].all_instances()
    draft = FILES / "draft"
    draft.write_text(" ".join(it.id for it in instances if it.state == "running"))
    draft.replace(FILES / "running")


def proxy(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
    fields = dict(parse_qsl(body.decode()))
    action = fields.get("Action")
    if action == "RunInstances" and (FILES / "refusal").exists():
        code, message = (FILES / "refusal").read_text().split(" ", 1)
        error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        xml = f"<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"
        return answer(respond, "400 Bad Request", xml)
    if action == "GetConsoleOutput":
        text = base64.b64encode((FILES / "console").read_bytes()).decode()
        output = (
            f"<instanceId>{fields['InstanceId']}</instanceId><output>{text}</output>"
        )
        return answer(respond, "200 OK", f"<Response>{output}</Response>")
    if action == "RunInstances":
        # EC2 launches as many as it can, and moto as few as it may.
        body = urlencode(fields | {"MinCount": fields["MaxCount"]}).encode()
    request |= {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
    reply = list(MOTO(request, respond))
    if action in ("RunInstances", "TerminateInstances"):
        list_running()
    return reply


def create(cluster: str, templates: list[str]) -> None:
    boto3.client("dynamodb").create_table(
        TableName=cluster,
        KeySchema=[{"AttributeName": "Id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "Id", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )
    tags = [
        {"Key": "parallelcluster:cluster-name", "Value": cluster},
        {"Key": "parallelcluster:node-type", "Value": "Compute"},
    ]
    for template in templates:
        boto3.client("ec2").create_launch_template(
            LaunchTemplateName=f"{cluster}-{template}",
            LaunchTemplateData={
                "ImageId": "ami-12345678",
                "InstanceType": "c5.large",
                "TagSpecifications": [{"ResourceType": "instance", "Tags": tags}],
            },
        )


def main() -> None:
    port, cluster, *templates = sys.argv[1:]
    server = make_server("127.0.0.1", int(port), proxy)
    threading.Thread(target=server.serve_forever).start()
    create(cluster, templates)
    list_running()


if __name__ == "__main__":
    main()
