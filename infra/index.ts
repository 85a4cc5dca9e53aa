export { Spaceport, type SpaceportProps } from './spaceport.ts';
