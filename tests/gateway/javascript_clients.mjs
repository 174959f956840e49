// Drives Remit with the official JavaScript clients, and prints what they saw. Arguments: a2a or mcp, a URL, a token.

import { createRequire } from "node:module";

const load = createRequire(`${process.env.REMIT_NODE_MODULES}/`);
const [protocol, url, token] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${token}` };
const seen = {};

async function a2a() {
  const { SendMessageRequest, StreamResponse, Task } = load("@a2a-js/sdk");
  const { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } = load("@a2a-js/sdk/client");
  const options = { serviceParameters: headers };
  const saying = (text, more) =>
    SendMessageRequest.fromJSON({ message: { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], ...more } });
  for (const transport of [new JsonRpcTransportFactory(), new RestTransportFactory()]) {
    const client = await new ClientFactory({ transports: [transport] }).createFromUrl(`${url}/a2a/asker/`);
    const asked = await client.sendMessage(saying("Sum up."), options);
    const streamed = [];
    for await (const event of client.sendMessageStream(saying("2026", { taskId: asked.id }), options))
      streamed.push(StreamResponse.toJSON(event));
    const other = await client.sendMessage(saying("Sum up."), options);
    seen[transport.protocolName] = {
      asked: Task.toJSON(asked),
      streamed,
      done: Task.toJSON(await client.getTask({ id: asked.id }, options)),
      canceled: Task.toJSON(await client.cancelTask({ id: other.id }, options)),
    };
  }
}

async function mcp() {
  const { Client, StreamableHTTPClientTransport } = load("@modelcontextprotocol/client");
  for (const mode of ["auto", "legacy"]) {
    const settings = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
    const [client, questions] = [new Client({ name: "test", version: "1" }, settings), []];
    client.setRequestHandler("elicitation/create", ({ params }) => {
      questions.push(params.message);
      return { action: "accept", content: { answer: "2026" } };
    });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers } }));
    const { tools } = await client.listTools();
    const result = await client.callTool({ name: "asker", arguments: { objective: "Sum up." } });
    const { contents } = await client.readResource({ uri: `remit://missions/${result._meta["remit/mission"]}` });
    seen[client.getNegotiatedProtocolVersion()] = {
      tools: tools.map((tool) => tool.name),
      questions,
      text: result.content[0].text,
      state: JSON.parse(contents[0].text).state,
    };
    await client.close();
  }
}

await { a2a, mcp }[protocol]();
console.log(JSON.stringify(seen));
