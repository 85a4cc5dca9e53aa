// What the console's pages and its server agree on.

export const API_PREFIX = '/-';
export const SECRET_HEADER = 'x-spaceport-console';
