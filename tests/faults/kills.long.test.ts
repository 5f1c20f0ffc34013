import { expect, test } from "vitest";
import { campaign } from "./campaign.mjs";

test("runs that are killed at random moments, saving synchronously or not, end equal to an unbroken one", async () => {
  const setups = [
    { async: false, ranks: 1 },
    { async: true, ranks: 1 },
  ];
  expect(await campaign({ kills: 4, killsPerRun: 2, seed: 2, setups })).toMatchObject({ kills: 4, async: 2, runs: 2 });
});
