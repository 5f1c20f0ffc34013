/** A reason not to build the wheel, written for the person who asked for it. */
export class Refusal extends Error {}

export const USE_A_RELEASE = "Build the wheel with Node's own release for this platform, from nodejs.org or nvm.";
