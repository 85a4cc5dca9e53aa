type Sdk = typeof import('./sdk.ts');

/** A client that is built at its first use. Most invocations need only the table, and so start sooner. */
export type Late<Client> = () => Promise<{ sdk: Sdk; client: Client }>;

export function late<Client>(build: (sdk: Sdk) => Client): Late<Client> {
  let loaded: ReturnType<Late<Client>> | undefined;
  return () => {
    loaded ??= import('./sdk.ts').then((sdk) => ({ sdk, client: build(sdk) }));
    return loaded;
  };
}
