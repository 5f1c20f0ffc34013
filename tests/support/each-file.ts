import { afterAll } from "vitest";
import { removeFolders } from "./cli.ts";

afterAll(removeFolders);
