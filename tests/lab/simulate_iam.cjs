// Prints IAM's verdict on each request of a JSON list, one to a line. NODE_PATH must find the simulator.
const { runSimulation } = require("@cloud-copilot/iam-simulate");

async function main(requests) {
  for (const { principal, action, resource, account, context, identity, attached } of requests) {
    const answer = await runSimulation(
      {
        request: { principal, action, resource: { resource, accountId: account }, contextVariables: context },
        identityPolicies: identity ? [{ name: "identity", policy: identity }] : [],
        resourcePolicy: attached ?? undefined,
        serviceControlPolicies: [],
        resourceControlPolicies: [],
      },
      {},
    );
    if (answer.resultType === "error") throw new Error(`${action}: ${JSON.stringify(answer.errors)}`);
    console.log(answer.overallResult);
  }
}

main(JSON.parse(require("fs").readFileSync(process.argv[2], "utf8")));
