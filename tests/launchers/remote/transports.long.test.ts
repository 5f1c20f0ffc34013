import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import ssh2 from "ssh2";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Connection } from "../../../launchers/remote/ssh/connection.ts";
import { remoteHost } from "../../../launchers/remote/ssh/host.ts";
import { keepingLogins } from "../../../src/base/logins.ts";
import { shellQuote } from "../../../src/base/shell.ts";
import { bin, folder, recipe, until } from "../../support/cli.ts";
import { clusterHome, useCluster } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";

const cluster = useCluster();
const inCluster = (name) => join(cluster.dir, name);
const sshdLog = () => readFileSync(inCluster("log/sshd.log"), "utf8");
const logins = () => sshdLog().match(/^Accepted /gm).length;

/** Changes a file of the cluster for one test. In place, since some are bind-mounted. */
function change(name, edit) {
  const before = existsSync(inCluster(name)) ? readFileSync(inCluster(name), "utf8") : undefined;
  writeFileSync(inCluster(name), edit(before ?? ""));
  onTestFinished(() => (before === undefined ? rmSync(inCluster(name)) : writeFileSync(inCluster(name), before)));
}
const configureSshd = (...lines) => change("sshd.d/test.conf", () => `${lines.join("\n")}\n`);

async function newKey({ type = "ed25519", passphrase = "", authorized = true } = {}) {
  const file = join(folder(), "key");
  await execa("ssh-keygen", ["-q", "-t", type, "-N", passphrase, "-a", "1", "-f", file]);
  if (authorized) appendFileSync(inCluster("id_ed25519.pub"), readFileSync(`${file}.pub`));
  return file;
}

async function agentWith(...keys) {
  const socket = join(folder(), "agent");
  const agent = execa("ssh-agent", ["-D", "-a", socket], { reject: false });
  onTestFinished(() => agent.kill());
  await until(() => existsSync(socket));
  await execa("ssh-add", keys, { env: { SSH_AUTH_SOCK: socket } });
  return socket;
}

/** A person at the keyboard, who gives each answer to the questions that hold its key. ssh is answered by askpass. */
function person(transport, answers) {
  if (!answers) return undefined;
  if (transport === "ssh2") {
    return async (question) => Object.entries(answers).find(([key]) => question.includes(key))[1];
  }
  const cases = Object.entries(answers).map(([key, answer]) => `*${key}*) echo ${shellQuote(answer)} ;;`);
  const program = join(folder({ askpass: `#!/bin/sh\ncase $1 in ${cases.join(" ")} esac\n` }), "askpass");
  chmodSync(program, 0o755);
  vi.stubEnv("SSH_ASKPASS", program).stubEnv("SSH_ASKPASS_REQUIRE", "force");
  onTestFinished(() => vi.unstubAllEnvs());
  return undefined;
}

function open(transport, { config = cluster.configWith(), host = "cluster", answers } = {}) {
  const notices = [];
  const dialog = { notice: (line) => notices.push(line), progress() {}, ask: person(transport, answers) };
  const connection = new Connection("lab", { host, config, transport }, dialog);
  onTestFinished(() => connection.close());
  const say = async (script, options) => `${await connection.output("test", script, options)}`;
  return { connection, notices, say, whoami: () => say("echo -n $USER") };
}

describe.each(["ssh2", "openssh"])("%s", (transport) => {
  const withOptions = (options, answers) => open(transport, { config: cluster.configWith(options), answers });
  const password = () => readFileSync(inCluster("password"), "utf8").trim();

  test("a script gets its input, and gives its output, errors and exit code exactly", async () => {
    const bytes = randomBytes(3_000_000);
    const script = `# ${"long ".repeat(50_000)}\ncat; echo oops >&2; exit 255`;
    const result = await open(transport).connection.run(script, { input: () => [bytes] });
    expect(result.stdout.equals(bytes)).toBe(true);
    expect(result).toMatchObject({ code: 255, stderr: "oops" });
  });

  test("many commands at once share one login", async () => {
    const before = logins();
    const { say } = open(transport);
    const numbers = Array.from({ length: 40 }, (_, index) => String(index));
    expect(await Promise.all(numbers.map((number) => say(`printf ${number}`)))).toEqual(numbers);
    expect(logins()).toBe(before + 1);
  });

  test.each(["bash", "tcsh"])("any text stays text under a chatty %s login shell", async (shell) => {
    change("etc/passwd", (text) => text.replace(/^(tester:.*)bash$/m, `$1${shell}`));
    change("home/.bashrc", () => "echo Welcome; echo -n 'quota: 98%' >&2; trap 'echo Bye' EXIT\n");
    change("home/.tcshrc", () => "echo Welcome\n");
    const unit = fc.oneof(fc.constantFrom(..." '\"$;`%#\\\n!*~={}"), fc.string({ unit: "grapheme", maxLength: 1 }));
    const texts = fc.sample(fc.string({ unit }), { seed: 5, numRuns: 500 }).map((text) => text.replaceAll("\0", ""));
    const { stdout, stderr } = await open(transport).connection.run(
      `printf '%s\\0' ${texts.map(shellQuote).join(" ")}`,
    );
    expect(`${stdout}`.split("\0").slice(0, -1)).toEqual(texts);
    expect(stderr).toBe("");
  });

  test("files are listed, read by range and removed", async () => {
    const { connection, say } = open(transport);
    const name = `${transport} it's $a; #1`;
    const dir = `${clusterHome}/${name}`;
    await say(`mkdir -p ${shellQuote(`${dir}/sub`)}; cd ${shellQuote(dir)}; printf 0123456789 >$'sub/a\\nb'; : >empty`);
    const host = remoteHost(connection);
    expect((await host.list(`~/${name}`)).sort((a, b) => a.size - b.size)).toEqual([
      { path: "empty", size: 0 },
      { path: "sub/a\nb", size: 10 },
    ]);
    const path = `${dir}/sub/a\nb`;
    const ranges = [{ path }, { path, offset: 3, length: 2 }, { path: `${dir}/none` }, { path, offset: 99 }];
    expect((await host.read(ranges)).map((data) => data?.toString())).toEqual(["0123456789", "34", undefined, ""]);
    await host.remove([dir, `${dir}/none`]);
    expect(await host.list(dir)).toEqual([]);
  });

  test("a changed host key is refused before authentication, whatever the config says", async () => {
    const other = readFileSync(`${await newKey({ authorized: false })}.pub`, "utf8");
    const UserKnownHostsFile = join(folder({ known: `login ${other}` }), "known");
    const before = sshdLog().length;
    const { whoami } = withOptions({ UserKnownHostsFile, StrictHostKeyChecking: "no" });
    await expect(whoami()).rejects.toThrow(/host key .*has changed/i);
    expect(sshdLog().slice(before)).not.toMatch(/Accepted|authenticating user/);
  });

  test("an unknown host key is refused without a terminal, and recorded once a person confirms it", async () => {
    const options = { UserKnownHostsFile: join(folder(), "known hosts"), HashKnownHosts: "yes" };
    await expect(withOptions(options).whoami()).rejects.toThrow(/host key/i);
    await expect(withOptions(options, { yes: "no" }).whoami()).rejects.toThrow(/host key/i);
    expect(existsSync(options.UserKnownHostsFile)).toBe(false);
    expect(await withOptions(options, { yes: "yes" }).whoami()).toBe("tester");
    vi.unstubAllEnvs();
    expect(await withOptions(options).whoami()).toBe("tester");
    const { stdout } = await execa("ssh-keygen", ["-f", options.UserKnownHostsFile, "-F", "login"]);
    expect(stdout).toContain("|1|");
  });

  test("a server with several host keys is asked for the type on file", async () => {
    const rsa = await newKey({ type: "rsa", authorized: false });
    change("etc/rsa_key", () => readFileSync(rsa, "utf8"));
    chmodSync(inCluster("etc/rsa_key"), 0o600);
    configureSshd("HostKey /run/cluster/etc/rsa_key");
    const known = join(folder({ known: `# old\r\n!other,log*n ${readFileSync(`${rsa}.pub`)}` }), "known");
    expect(await withOptions({ UserKnownHostsFile: known }).whoami()).toBe("tester");
  });

  test("ProxyJump works, with the host key checked on every hop", async () => {
    const jumpConfig = (known) => {
      const dir = folder({ known });
      const text = readFileSync(cluster.sshConfig, "utf8").replace(inCluster("known_hosts"), join(dir, "known"));
      writeFileSync(join(dir, "config"), text.replace("Checking yes", "Checking no"));
      return { host: "cluster-jump", config: join(dir, "config") };
    };
    const right = readFileSync(inCluster("etc/host_key.pub"), "utf8");
    const wrong = readFileSync(`${await newKey({ authorized: false })}.pub`, "utf8");
    const hops = (first, second) => jumpConfig(`[127.0.0.1]:${cluster.port()} ${first}login ${second}`);
    expect(await open(transport, hops(right, right)).say("echo $SSH_CONNECTION")).toContain("127.0.0.10 22");
    await expect(open(transport, hops(wrong, right)).whoami()).rejects.toThrow(/has changed/i);
    await expect(open(transport, hops(right, wrong)).whoami()).rejects.toThrow(/has changed/i);
  });

  test("an encrypted key is unlocked with its passphrase", async () => {
    const IdentityFile = await newKey({ passphrase: "open sesame" });
    await expect(withOptions({ IdentityFile }).whoami()).rejects.toThrow(/could not log in[\s\S]*terminal/);
    expect(await withOptions({ IdentityFile }, { assphrase: "open sesame" }).whoami()).toBe("tester");
  });

  test("the configured key is found in an agent that holds too many", async () => {
    const wrong = await Promise.all(Array.from({ length: 7 }, () => newKey({ authorized: false })));
    const IdentityFile = await newKey({ type: "rsa" });
    const IdentityAgent = await agentWith(...wrong, IdentityFile);
    rmSync(IdentityFile);
    expect(await withOptions({ IdentityFile, IdentityAgent, IdentitiesOnly: "no" }).whoami()).toBe("tester");
  });

  test.each(["publickey,keyboard-interactive", "keyboard-interactive,publickey", "publickey,password"])(
    "a login by %s works, with the key in an agent",
    async (methods) => {
      const enabled = ["UsePAM yes", "KbdInteractiveAuthentication yes", "PasswordAuthentication yes"];
      configureSshd(...enabled, `AuthenticationMethods ${methods}`);
      const IdentityAgent = await agentWith(await newKey());
      const options = { IdentityAgent, IdentitiesOnly: "no", IdentityFile: "/none" };
      await expect(withOptions(options).whoami()).rejects.toThrow(/recipe login/);
      expect(await withOptions(options, { assword: password() }).whoami()).toBe("tester");
    },
  );

  test("a cut link is opened again, and a script that was cut is run again", async () => {
    const link = await flakyLink(cluster.port());
    onTestFinished(link.close);
    const { say, notices } = withOptions({ Port: link.port });
    await say("true");
    link.cutAfter = link.sent + 500_000;
    expect(await say("wc -c", { input: () => [randomBytes(2_000_000)] })).toBe("2000000\n");
    expect(link.connections).toBe(2);
    expect(notices).toEqual(["Lost the link to lab. Reconnecting.", "Connected to lab again."]);
  });

  test("one login serves connections side by side and in turn, even with MaxSessions 1", async () => {
    configureSshd("MaxSessions 1");
    const [config, before] = [cluster.configWith({ LogLevel: "QUIET" }), logins()];
    await keepingLogins(async () => {
      for (let turn = 0; turn < 2; turn++) {
        const both = [open(transport, { config }), open(transport, { config })];
        const answers = both.flatMap(({ say }) => [1, 2, 3].map((number) => say(`printf ${number}`)));
        expect((await Promise.all(answers)).join("")).toBe("123123");
        for (const { connection, notices } of both) {
          await connection.close();
          expect(notices).toEqual([]);
        }
      }
    });
    expect(logins()).toBe(before + 1);
  });

  test("ProxyJump may hold tokens, and the jump host's banner is shown", async () => {
    change("etc/banner", () => "Maintenance on Friday\n");
    configureSshd("Banner /run/cluster/etc/banner");
    const config = readFileSync(cluster.sshConfig, "utf8").replace("ProxyJump cluster", "ProxyJump %r@cluster");
    const { say, notices } = open(transport, { host: "cluster-jump", config: join(folder({ config }), "config") });
    expect(await say("echo $SSH_CONNECTION")).toContain("127.0.0.10 22");
    expect(notices).toEqual(["Maintenance on Friday"]);
  });

  test("a connection that was closed stays closed", async () => {
    const { connection, whoami } = open(transport);
    await whoami();
    await connection.close();
    await expect(whoami()).rejects.toThrow("aborted");
  });

  test("keep-alive notices a link that has gone silent", async () => {
    const link = await flakyLink(cluster.port());
    onTestFinished(link.close);
    const { whoami, notices } = withOptions({ Port: link.port, ServerAliveInterval: 1, ServerAliveCountMax: 1 });
    await whoami();
    link.silent = true;
    const answer = whoami();
    await until(() => notices.length > 0);
    link.silent = false;
    expect(await answer).toBe("tester");
  });

  test("a host that never answered fails at once, as a fault of the environment", async () => {
    const link = await flakyLink(cluster.port());
    onTestFinished(link.close);
    link.down = true;
    const failure = { exitCode: 3, message: expect.stringContaining("cannot reach lab") };
    await expect(withOptions({ Port: link.port }).whoami()).rejects.toMatchObject(failure);
  });
});

test("auto logs in with a certificate that only the agent holds, and ssh2's failure names the way out", async () => {
  const [authority, key] = [await newKey({ authorized: false }), await newKey({ authorized: false })];
  await execa("ssh-keygen", ["-s", authority, "-I", "test", "-n", "tester", `${key}.pub`]);
  change("etc/authority.pub", () => readFileSync(`${authority}.pub`));
  configureSshd("TrustedUserCAKeys /run/cluster/etc/authority.pub");
  const options = { IdentityAgent: await agentWith(key), IdentitiesOnly: "no", IdentityFile: "/none" };
  const config = cluster.configWith(options);
  expect(await open("auto", { config }).whoami()).toBe("tester");
  await expect(open("ssh2", { config }).whoami()).rejects.toThrow("set `transport: openssh`");
});

test("auto copes with a config that is meant for interactive use or for tunnels", async () => {
  const options = {
    RequestTTY: "force",
    RemoteCommand: "tmux",
    SessionType: "none",
    StdinNull: "yes",
    ForkAfterAuthentication: "yes",
  };
  const config = cluster.configWith({ ...options, IgnoreUnknown: "UseKeychain", UseKeychain: "yes" });
  expect(await open("auto", { config }).whoami()).toBe("tester");
});

test("a person is asked to touch a security key that the server accepts", async () => {
  const field = (bytes) => Buffer.concat([Buffer.from([0, 0, 0, bytes.length]), Buffer.from(bytes)]);
  const type = "sk-ssh-ed25519@openssh.com";
  // Only the public half exists, so ssh cannot sign with it and goes on to the next key.
  const key = `${type} ${Buffer.concat([type, randomBytes(32), "ssh:"].map(field)).toString("base64")}\n`;
  change("id_ed25519.pub", (text) => text + key);
  const config = cluster.configWith({ IdentityFile: join(folder({ "key.pub": key }), "key") });
  appendFileSync(config, `  IdentityFile ${inCluster("id_ed25519")}\n`);
  const { whoami, notices } = open("auto", { config });
  expect(await whoami()).toBe("tester");
  expect(notices).toContain("Touch your security key to confirm the login.");
});

/** A project whose cluster shows a device code, asks `prompts`, and lets the user in once `approve` is called. */
async function singleSignOn(prompts) {
  let approve = () => {};
  const approved = new Promise((resolve) => (approve = resolve));
  const hostKeys = [readFileSync(inCluster("etc/host_key"))];
  const server = new ssh2.Server({ hostKeys, banner: "Welcome\x1b]0;title\x07" }, (client) => {
    client.on("error", () => {});
    client.on("authentication", (login) => {
      if (login.method !== "keyboard-interactive") return login.reject(["keyboard-interactive"]);
      login.prompt(prompts, "Sign in", "Enter ABCD at the sign-in page\x1b[2J", () =>
        approved.then(() => login.accept()),
      );
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const ssh = { host: "cluster", config: cluster.configWith({ Port: server.address().port }) };
  const project = folder({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings({ ssh }) } }) });
  onTestFinished(() => recipe(project, ["login", "lab", "--close"]).then(() => void server.close()));
  return { project, approve };
}

test("a device code is shown while the server waits, without a terminal and without control characters", async () => {
  const { project, approve } = await singleSignOn([]);
  const login = recipe(project, ["login", "lab"]);
  login.stderr.on("data", (text) => text.includes("Enter ABCD") && approve());
  const { stdout, stderr } = await login;
  expect(stdout).toContain("Logged in to lab");
  expect(stderr).toMatch(/^Welcome.*\nSign in\nEnter ABCD.*$/);
  expect(stderr.replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
});

test("on a terminal, a device code is shown before its question has to be answered", async () => {
  const { project, approve } = await singleSignOn(["Press Enter when done: "]);
  const line = [process.execPath, bin, "login", "lab"].map(shellQuote).join(" ");
  const login = execa("script", ["-qec", line, "/dev/null"], { cwd: project });
  let screen = "";
  login.stdout.on("data", (text) => (screen += text));
  await until(() => screen.includes("Enter ABCD") && screen.includes("Press Enter"));
  approve();
  login.stdin.write("\n");
  expect((await login).stdout).toContain("Logged in to lab");
});

test("auto logs in with a certificate", async () => {
  const [authority, IdentityFile] = [await newKey({ authorized: false }), await newKey({ authorized: false })];
  await execa("ssh-keygen", ["-s", authority, "-I", "test", "-n", "tester", `${IdentityFile}.pub`]);
  change("etc/authority.pub", () => readFileSync(`${authority}.pub`));
  configureSshd("TrustedUserCAKeys /run/cluster/etc/authority.pub");
  expect(await open("auto", { config: cluster.configWith({ IdentityFile }) }).whoami()).toBe("tester");
});

test("auto logs in through the config's ProxyCommand", async () => {
  const config = cluster.configWith({ HostName: "login", Port: 22 });
  appendFileSync(config, `  ProxyCommand ssh -F ${shellQuote(cluster.sshConfig)} -W %h:%p cluster\n`);
  expect(await open("auto", { config }).whoami()).toBe("tester");
});

test("the config's own ControlMaster is started and then reused", async () => {
  const config = cluster.configWith({ ControlMaster: "auto", ControlPath: join(folder(), "%r"), ControlPersist: 60 });
  onTestFinished(() => execa("ssh", ["-F", config, "-O", "exit", "cluster"]));
  const before = logins();
  for (const { whoami, connection } of [open("auto", { config }), open("auto", { config })]) {
    expect(await whoami()).toBe("tester");
    await connection.close();
  }
  expect(logins()).toBe(before + 1);
});

test("ssh2 needs no ssh program, and then reads the config itself", async () => {
  vi.stubEnv("PATH", folder());
  onTestFinished(() => vi.unstubAllEnvs());
  expect(await open("auto", { config: cluster.sshConfig, host: "cluster-jump" }).whoami()).toBe("tester");
});

test("after recipe login on a terminal, commands need no code until --close", async () => {
  configureSshd(
    "UsePAM yes",
    "KbdInteractiveAuthentication yes",
    "AuthenticationMethods publickey,keyboard-interactive",
  );
  const project = folder({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }) });
  onTestFinished(() => recipe(project, ["login", "lab", "--close"]));
  const login = execa(
    "script",
    ["-qec", [process.execPath, bin, "login", "lab"].map(shellQuote).join(" "), "/dev/null"],
    {
      cwd: project,
    },
  );
  login.stdout.on(
    "data",
    (text) => text.includes("Password") && login.stdin.write(readFileSync(inCluster("password"))),
  );
  expect((await login).stdout).toContain("Logged in to lab");

  const before = logins();
  expect(await recipe(project, ["doctor", "--on", "lab"])).toMatchObject({ exitCode: 0 });
  expect(logins()).toBe(before);
  expect((await recipe(project, ["login", "lab", "--close"])).stdout).toBe("Logged out of lab.");
  const refused = await recipe(project, ["doctor", "--on", "lab"]);
  expect(refused.exitCode).not.toBe(0);
  expect(refused.stdout + refused.stderr).toContain("recipe login");
});
