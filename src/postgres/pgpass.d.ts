declare module 'pgpass/lib/helper.js' {
  const helper: {
    getFileName(env: NodeJS.ProcessEnv): string;
    usePgPass(stats: import('node:fs').Stats, path: string): boolean;
    getPassword(server: object, file: NodeJS.ReadableStream, done: (password?: string) => void): void;
  };
  export default helper;
}
