//! ministack, an AWS emulator, and the few calls with which tests read it back.

use std::process::{Command, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{Process, aws_environment, free_port, wait_until};

pub struct Emulator {
    pub endpoint: String,
    pub port: u16,
    _process: Option<Process>,
}

impl Emulator {
    pub fn start() -> Self {
        let port = free_port();
        let mut emulator = Self::at("127.0.0.1", port);
        let settings = [
            ("BIND_HOST", "127.0.0.1"),
            ("SFTP_ENABLED", "0"),
            ("IOT_MTLS_ENABLED", "0"),
            ("DOCKER_HOST", "unix:///nonexistent"),
        ];
        let mut command = Command::new("ministack");
        command
            .envs(settings)
            .env("GATEWAY_PORT", port.to_string())
            .envs(aws_environment(&emulator.endpoint));
        emulator._process = Some(Process::start(command.stdout(Stdio::null()).stderr(Stdio::null())));
        wait_until("the emulator", 90, || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        emulator
    }

    /// One that is already running.
    pub fn at(host: &str, port: u16) -> Self {
        Self { endpoint: format!("http://{host}:{port}"), port, _process: None }
    }

    #[track_caller]
    fn request(
        &self,
        service: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> String {
        // The emulator routes by the signature's scope, and checks nothing else.
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.endpoint));
        let request = headers
            .iter()
            .fold(request.header("Authorization", scope), |request, (k, v)| request.header(*k, *v));
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let mut response = agent.run(request.body(body).unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        assert!(response.status().is_success(), "{service} {headers:?}: {text}");
        text
    }

    #[track_caller]
    fn json(&self, service: &str, target: &str, body: &Value) -> Value {
        let headers = [("X-Amz-Target", target), ("Content-Type", "application/x-amz-json-1.0")];
        serde_json::from_str(&self.request(service, "POST", "/", &headers, body.to_string().as_bytes()))
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn query(&self, service: &str, fields: &[(&str, &str)]) -> String {
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.request(
            service,
            "POST",
            "/",
            &[("Content-Type", "application/x-www-form-urlencoded")],
            body.as_bytes(),
        )
    }

    #[track_caller]
    pub fn cloudwatch(&self, operation: &str, body: &Value) -> Value {
        self.json("monitoring", &format!("GraniteServiceVersion20100801.{operation}"), body)
    }

    pub fn upload(&self, bucket: &str, key: &str, content: &[u8]) {
        self.request("s3", "PUT", &format!("/{bucket}"), &[], b"");
        self.request("s3", "PUT", &format!("/{bucket}/{key}"), &[], content);
    }

    pub fn download(&self, path: &str) -> String {
        self.request("s3", "GET", path, &[], b"")
    }

    /// A statistic of each minute in the last hour.
    pub fn statistic(&self, cluster: &str, metric: &str, statistic: &str) -> Vec<f64> {
        let time = |minutes| (Timestamp::now() + SignedDuration::from_mins(minutes)).as_second();
        let request = json!({
            "Namespace": "Headwatch", "MetricName": metric, "Dimensions": [{"Name": "ClusterName", "Value": cluster}],
            "StartTime": time(-60), "EndTime": time(5), "Period": 60, "Statistics": [statistic],
        });
        let points = self.cloudwatch("GetMetricStatistics", &request)["Datapoints"].take();
        points.as_array().unwrap().iter().map(|point| point[statistic].as_f64().unwrap()).collect()
    }

    pub fn peak(&self, cluster: &str, metric: &str) -> Option<f64> {
        self.statistic(cluster, metric, "Maximum").into_iter().reduce(f64::max)
    }

    pub fn alarms(&self, prefix: &str) -> Vec<Value> {
        let alarms =
            self.cloudwatch("DescribeAlarms", &json!({"AlarmNamePrefix": prefix}))["MetricAlarms"].take();
        serde_json::from_value(alarms).unwrap_or_default()
    }

    pub fn log_messages(&self, group: &str) -> String {
        self.json("logs", "Logs_20140328.FilterLogEvents", &json!({"logGroupName": group}))["events"]
            .to_string()
    }

    /// A topic with a queue subscribed to it, standing in for a phone.
    pub fn subscriber(&self, name: &str) -> Subscriber<'_> {
        let queue = self.json("sqs", "AmazonSQS.CreateQueue", &json!({"QueueName": name}))["QueueUrl"].take();
        let arn = |service| format!("arn:aws:{service}:us-east-1:000000000000:{name}");
        let topic = arn("sns");
        self.query("sns", &[("Action", "CreateTopic"), ("Name", name)]);
        self.query(
            "sns",
            &[("Action", "Subscribe"), ("TopicArn", &topic), ("Protocol", "sqs"), ("Endpoint", &arn("sqs"))],
        );
        Subscriber { emulator: self, queue, topic, messages: Vec::new() }
    }
}

pub struct Subscriber<'a> {
    emulator: &'a Emulator,
    queue: Value,
    pub topic: String,
    messages: Vec<Value>,
}

impl Subscriber<'_> {
    /// Every notification from the daemon so far. The alarms share the topic, and are left out.
    pub fn messages(&mut self) -> &[Value] {
        let request = json!({"QueueUrl": self.queue, "MaxNumberOfMessages": 10, "VisibilityTimeout": 3600});
        let received = self.emulator.json("sqs", "AmazonSQS.ReceiveMessage", &request);
        let bodies = received["Messages"].as_array().into_iter().flatten();
        let all =
            bodies.map(|message| serde_json::from_str::<Value>(message["Body"].as_str().unwrap()).unwrap());
        self.messages.extend(all.filter(|it| !it["Message"].as_str().unwrap().contains("\"AlarmName\"")));
        &self.messages
    }
}
