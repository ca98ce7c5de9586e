// An OpenID provider for the tests: node serve.js PORT REDIRECT_URI...
// It takes any password, and reads each login's claims from the file in PEOPLE when they are asked for.

import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, ...redirectUris] = process.argv.slice(2);

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "evaltrail", client_secret: "dummy-client-secret", redirect_uris: redirectUris }],
  claims: { email: ["email", "email_verified"], profile: ["preferred_username"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount: (_context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(process.env.PEOPLE))[sub] }),
  }),
});

// Its own pages would fetch a font from another host.
provider.use(async (context, next) => {
  await next();
  context.set("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'");
});

provider.listen(port, "127.0.0.1", () => console.log("listening"));
