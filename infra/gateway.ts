import { RemovalPolicy, Validations } from 'aws-cdk-lib';
import { AccessLogFormat } from 'aws-cdk-lib/aws-apigateway';
import {
  DomainName,
  HttpApi,
  HttpStage,
  LogGroupLogDestination,
} from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import type { ICertificate } from 'aws-cdk-lib/aws-certificatemanager';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';

export interface Throttle {
  /** Requests a second. */
  rateLimit: number;
  burstLimit: number;
}

export interface Domain {
  /** As in `spaceport.example.com`. */
  name: string;
  /** For that name, in the stack's region. */
  certificate: ICertificate;
}

const ACCESS_LOG_FIELDS = [
  'requestId',
  'requestTime',
  'identity.sourceIp',
  'httpMethod',
  'path',
  'status',
  'responseLatency',
  'integrationErrorMessage',
];

export class Gateway extends Construct {
  readonly api: HttpApi;

  readonly endpoint: string;
  /** What the domain's DNS record has to point to. */
  readonly domainTarget: string | undefined;

  constructor(
    scope: Construct,
    id: string,
    handler: IFunction,
    {
      throttle = { rateLimit: 100, burstLimit: 200 },
      domain,
    }: { throttle?: Throttle; domain?: Domain },
  ) {
    super(scope, id);
    const domainName =
      domain &&
      new DomainName(this, 'Domain', { domainName: domain.name, certificate: domain.certificate });
    this.api = new HttpApi(this, 'Api', {
      apiName: 'spaceport',
      createDefaultStage: false,
      defaultIntegration: new HttpLambdaIntegration('Handler', handler),
    });
    const logs = new LogGroup(this, 'AccessLogs', {
      retention: RetentionDays.THREE_MONTHS,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    const format = Object.fromEntries(
      ACCESS_LOG_FIELDS.map((field) => [field.replace('identity.', ''), `$context.${field}`]),
    );
    // The default stage, because a named one would show up at the start of every path.
    new HttpStage(this, 'Stage', {
      httpApi: this.api,
      autoDeploy: true,
      throttle,
      domainMapping: domainName && { domainName },
      accessLogSettings: {
        destination: new LogGroupLogDestination(logs),
        format: AccessLogFormat.custom(JSON.stringify(format)),
      },
    });
    this.endpoint = domain ? `https://${domain.name}` : this.api.apiEndpoint;
    this.domainTarget = domainName?.regionalDomainName;
    Validations.of(this.api).acknowledge({
      id: 'AwsSolutions-APIG4',
      reason:
        'The function authenticates every request itself. An authorizer would deny with 403, and kubectl renews its token only on 401.',
    });
  }
}
