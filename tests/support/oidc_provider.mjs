// npm's oidc-provider on loopback. Its people are read from people.json at each use. It prints its issuer when ready.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const { default: Provider } = await import(createRequire(`${process.env.REMIT_NODE_MODULES}/`).resolve("oidc-provider"));
const read = (name) => JSON.parse(readFileSync(name, "utf8"));
const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;

const provider = new Provider(issuer, {
  jwks: { keys: [read("key.json")] },
  cookies: { keys: ["for tests"] },
  clients: [
    {
      client_id: "remit",
      client_secret: "the client's secret",
      application_type: "native", // Its address on loopback may then have any port.
      redirect_uris: ["http://127.0.0.1/"],
      grant_types: ["authorization_code", "refresh_token"],
    },
    { client_id: "robot", client_secret: "robot", grant_types: ["client_credentials"], response_types: [] },
  ],
  claims: { profile: ["name", "preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
  conformIdTokenClaims: !process.env.GROUPS_IN_ID_TOKEN,
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount: (_, sub) => {
    const person = read("people.json")[sub];
    return person ? { accountId: sub, claims: () => ({ sub, ...person }) } : undefined;
  },
  extraTokenClaims: (_, token) => ({ groups: read("people.json")[token.accountId ?? token.clientId]?.groups }),
  features: {
    devInteractions: { enabled: false }, // Their pages load a font from the internet.
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
});

const standard = provider.callback();
server.on("request", async (request, response) => {
  if (!request.url.startsWith("/interaction/")) return standard(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="who" aria-label="Who"><button>Continue</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("who");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
});
console.log(`ready ${issuer}`);
