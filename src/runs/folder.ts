export class RunFolder {
  constructor(readonly dir: string) {}
}
