import { config } from 'zod';

// Before any schema is made. Otherwise zod tries to compile them, which the page's security policy forbids.
config({ jitless: true });
