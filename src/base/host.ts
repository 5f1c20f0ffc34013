export interface FileEntry {
  /** Relative to the folder that was listed. */
  path: string;
  size: number;
}

/** A file as the disk stores it. Its space is freed only when the last of its hard links is removed. */
export interface StoredFile {
  /** The same for all hard links to one file on this host. */
  inode: string;
  links: number;
  size: number;
}

export interface ReadRequest {
  path: string;
  offset?: number;
  /** The most bytes to return. The rest of the file if unset. */
  length?: number;
}

/** The files of the machine where a run's logs and checkpoints are. Each call costs at most one round trip. */
export interface Host {
  /** Every file below `dir`, at any depth. Empty if there is no such folder. It throws if a part cannot be read. */
  list(dir: string): Promise<FileEntry[]>;
  /** What `remove` would remove for these paths. Symbolic links are not followed. It throws if a part cannot be read. */
  measure(paths: readonly string[]): Promise<StoredFile[]>;
  /** One answer for each request, in order: undefined for a file that does not exist. */
  read(requests: readonly ReadRequest[]): Promise<(Buffer | undefined)[]>;
  /** When each file or folder was last modified, in Unix seconds: undefined for one that does not exist. Links are followed. */
  modifiedTimes(paths: readonly string[]): Promise<(number | undefined)[]>;
  /** The CRC-32 of each file, worked out where it lies: undefined for a file that does not exist. */
  checksums(paths: readonly string[]): Promise<(string | undefined)[]>;
  /** Removes files and folders. A path that does not exist is no error. */
  remove(paths: readonly string[]): Promise<void>;
}
