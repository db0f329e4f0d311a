// What `defineScript` takes, and the methods that it leads to.

import type { Bytes } from "./common.js";

type OneOrMore = Bytes | Bytes[];

/** What a script's `parseCommand` adds its arguments to. */
export interface CommandParser {
  preserve: unknown;
  push(...words: Bytes[]): void;
  pushVariadic(words: OneOrMore): void;
  pushVariadicNumber(numbers: number | number[]): void;
  pushVariadicWithLength(words: OneOrMore): void;
  pushKey(key: Bytes): void;
  pushKeys(keys: OneOrMore): void;
  pushKeysLength(keys: OneOrMore): void;
}

export interface Script {
  SCRIPT: string;
  NUMBER_OF_KEYS?: number;
  IS_READ_ONLY?: boolean;
  parseCommand(parser: CommandParser, ...args: any[]): void;
  transformReply?: ((reply: any, preserve?: any) => unknown) | undefined;
}

/** The methods that the option `scripts` gives a client. */
export type ScriptMethods<Scripts> = {
  [Name in keyof Scripts]: Scripts[Name] extends { parseCommand(parser: any, ...args: infer Args): void }
    ? (
        ...args: Args
      ) => Promise<Scripts[Name] extends { transformReply(...args: any): infer Reply } ? Reply : any>
    : any;
};
