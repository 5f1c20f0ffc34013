/** The help of flags that several commands define, so that it reads the same in each. */
export const sharedHelp = {
  on: "run on this cluster of recipe.yaml",
  dryRun: "print what would be run, and start nothing",
  skipPreflight: "start even if the pre-flight checks would refuse the run",
  detach: "return as soon as it has been launched, and leave it running",
  json: "print the result as JSON",
  over: "average a sweep's metrics over this swept key, such as seed; may be repeated",
  trustCode: "allow running the code of a run that another machine launched on the cluster",
};
