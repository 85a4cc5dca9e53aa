import { App, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { SpaceportStack } from './stack.ts';

const app = new App();
new SpaceportStack(app, 'Spaceport');
Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
