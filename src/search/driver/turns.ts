// A search has one driver at a time. The launch and each resume give a new one a folder, `drivers/N`.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { type ProcessIdentity, processSchema, type StopRequest, stopRequestSchema } from "../../../schemas/run.ts";
import { type DriverRequest, driverRequestSchema, type SearchEnd, searchEndSchema } from "../../../schemas/search.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { unlessMissing } from "../../base/missing.ts";
import { isAlive, isOfEarlierBoot } from "../../base/process-identity.ts";
import { isBeating } from "../../runs/store/heartbeat.ts";
import { readRecord } from "../../runs/store/records.ts";
import type { SearchFolder } from "../folder.ts";

type TurnFile = "request.json" | "owner.json" | "stop.json" | "end.json" | "ready" | "heartbeat" | "driver.log";

/** One driver's turn at a search. */
export class Turn {
  readonly dir: string;

  constructor(
    readonly search: SearchFolder,
    readonly number: number,
  ) {
    this.dir = join(search.dir, "drivers", String(number));
  }

  /** Oldest first. */
  static allOf(search: SearchFolder): Turn[] {
    const names = unlessMissing(() => readdirSync(join(search.dir, "drivers"))) ?? [];
    const numbers = names.filter((name) => /^\d+$/.test(name)).map(Number);
    return numbers.sort((a, b) => a - b).map((number) => new Turn(search, number));
  }

  path(file: TurnFile): string {
    return join(this.dir, file);
  }

  request(): DriverRequest {
    return readRecord(this.path("request.json"), driverRequestSchema) as DriverRequest;
  }

  owner(): ProcessIdentity | undefined {
    return unlessDiskFails(() => readRecord(this.path("owner.json"), processSchema));
  }

  stopRequest(): StopRequest | undefined {
    return readRecord(this.path("stop.json"), stopRequestSchema);
  }

  end(): SearchEnd | undefined {
    return unlessDiskFails(() => readRecord(this.path("end.json"), searchEndSchema));
  }

  isSuperseded(): boolean {
    return existsSync(new Turn(this.search, this.number + 1).dir);
  }

  /** A driver on another login node cannot be seen, and counts as gone once its heartbeat has stopped. */
  async isGoing(): Promise<boolean> {
    const owner = this.owner();
    if (this.end() || (owner && isOfEarlierBoot(owner))) return false;
    return (owner && isAlive(owner)) ?? isBeating(this.path("heartbeat"));
  }
}

export function endOnRequest({ reason }: StopRequest): SearchEnd {
  return reason === "cancelled"
    ? { state: "cancelled", message: "it was cancelled" }
    : { state: "stopped", message: "it was interrupted" };
}
