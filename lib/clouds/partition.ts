/** The AWS partition that a region is in, and the domain of its endpoints. */
export function partitionOf(region: string): { name: string; domain: string } {
  if (region.startsWith('cn-')) return { name: 'aws-cn', domain: 'amazonaws.com.cn' };
  return { name: region.startsWith('us-gov-') ? 'aws-us-gov' : 'aws', domain: 'amazonaws.com' };
}
