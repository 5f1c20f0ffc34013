import { chmodSync, copyFileSync, existsSync, readFileSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { project } from "../../launchers/slurm/project.ts";
import { folder, writeFiles } from "../../support/cli.ts";
import { useCluster } from "../../support/cluster.ts";
import { requireProgram } from "../../support/programs.ts";
import { drawnLines, startUi, textOf } from "../../support/ui.ts";

const cluster = useCluster();

/** An environment in which each call of ssh is noted, and so is any request for a password. */
function watchedSsh(skip) {
  const dir = folder({ calls: "" });
  writeFiles(dir, {
    ssh: `#!/bin/sh\necho "$*" | tr '\\n' ' ' >>${dir}/calls; echo >>${dir}/calls; exec ${requireProgram(skip, "ssh")} "$@"`,
    askpass: `#!/bin/sh\ntouch ${dir}/asked`,
  });
  for (const name of ["ssh", "askpass"]) chmodSync(join(dir, name), 0o755);
  return {
    env: { PATH: `${dir}:${process.env.PATH}`, SSH_ASKPASS: join(dir, "askpass"), SSH_ASKPASS_REQUIRE: "force" },
    calls: () => readFileSync(join(dir, "calls"), "utf8").split("\n").filter(Boolean),
    hasAsked: () => existsSync(join(dir, "asked")),
  };
}

test("a cluster's run is followed from the queue to its end, with one question a second however many pages ask", async ({
  skip,
}) => {
  const lab = project(cluster);
  const run = await lab.submit("job", ["hold_at=2", "+launcher.sbatch.hold=true"]);
  const ssh = watchedSsh(skip);
  const ui = await startUi(lab.dir, ssh);
  const page = await ui.open(skip);
  await textOf(page, "#list").toMatch(/pending\s+.*held.*lab/is);
  await cluster.asUser(`scontrol release ${run.jobId()}`);
  await page.getByRole("link", { name: run.id }).click();
  await expect.poll(async () => (await drawnLines(page))[0].steps).toEqual([1, 2]);
  await page.getByRole("link", { name: "Logs" }).click();
  await textOf(page, ".log").toContain("line 2");

  const [began, before] = [performance.now(), ssh.calls().length];
  const paths = ["/", "/launches", `/runs/${run.id}`, `/runs/${run.id}?tab=logs`];
  while (ssh.calls().length < before + 6) await Promise.all([...paths, ...paths].map((path) => ui.get(path)));
  expect(ssh.calls().length - before).toBeLessThanOrEqual((performance.now() - began) / 1000 + 2);

  run.release();
  await textOf(page, "h1").toContain("succeeded");
  await textOf(page, ".log").toContain("line 3");

  rmSync(run.remote("attempts/0/logs/rank-0.log"));
  symlinkSync("../plan.json", run.remote("attempts/0/logs/rank-0.log"));
  const fresh = await startUi(lab.dir);
  await expect.poll(async () => (await fresh.get(`/runs/${run.id}?tab=logs`)).text).toContain("has printed nothing");
});

test("a login that needs a passphrase asks nobody, is tried once, and leaves the run marked as stale", async ({
  skip,
}) => {
  const lab = project(cluster);
  const run = await lab.submit("job", ["+launcher.sbatch.hold=true"]);
  await run.status();
  utimesSync(join(run.dir, "status.json"), new Date(), new Date(Date.now() - 3600_000));
  const key = join(folder(), "key");
  copyFileSync(join(cluster.dir, "id_ed25519"), key);
  await execa("ssh-keygen", ["-p", "-N", "a passphrase", "-f", key]);
  const settings = cluster.settings({ ssh: { host: "cluster", config: cluster.configWith({ IdentityFile: key }) } });
  writeFiles(lab.dir, { "recipe.yaml": JSON.stringify({ clusters: { lab: settings } }) });

  const ssh = watchedSsh(skip);
  const page = await (await startUi(lab.dir, ssh)).open(skip);
  await textOf(page, "main .notice").toMatch(/What is shown of lab may be out of date.*recipe login/s);
  await textOf(page, ".state").toMatch(/pending as of 1h0\dm ago/);
  for (let refresh = 0; refresh < 3; refresh++) await page.waitForResponse(/token/);
  expect([ssh.hasAsked(), ssh.calls().filter((call) => call.includes(" -M ")).length]).toEqual([false, 1]);

  await execa("ssh-keygen", ["-p", "-P", "a passphrase", "-N", "", "-f", key]);
  await page.reload();
  await textOf(page, ".state").not.toContain("as of");
  await textOf(page, "main .notice").toBe("");
});
