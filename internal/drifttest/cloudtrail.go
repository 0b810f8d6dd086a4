package drifttest

import (
	"fmt"
	"strings"
	"time"
)

// cloudTrail returns the record of one API call.
func (s *source) cloudTrail() object {
	calls := s.apiCalls()
	call := calls[s.IntN(min(len(calls), 4+int(s.progress*2*float64(len(calls)))))]
	event := object{
		"eventVersion": s.word("1.08", "1.10"), "eventTime": s.now.Format(time.RFC3339), "eventID": s.uuid(),
		"eventSource": call.service + ".amazonaws.com", "eventName": call.name, "awsRegion": "eu-west-1",
		"sourceIPAddress": s.oneOf(s.ip(), "AWS Internal"), "userIdentity": s.identity(),
		"requestParameters": call.request, "responseElements": call.response, "readOnly": call.response == nil,
		"recipientAccountId": "012345678901",
	}
	if s.rolledOut(0.6) && s.chance(0.2) {
		event["readOnly"] = fmt.Sprint(event["readOnly"])
	}
	s.maybe(0.03, event, "requestParameters", s.oneOf(nil, "HIDDEN_DUE_TO_SECURITY_REASONS"))
	s.maybe(0.3, event, "resources", list{object{s.word("ARN", "ARN", "arn"): s.arn(call.service), "type": "AWS::Any"}})
	s.maybe(0.4, event, "tlsDetails", object{"tlsVersion": "TLSv1.3", "cipherSuite": "TLS_AES_128_GCM_SHA256"})
	if s.chance(0.6) {
		status := s.status()
		event["additionalEventData"] = object{
			"httpStatusCode": s.spelled(status, 0.3), "bytesTransferredOut": s.amount(), "x-amz-id-2": s.token(24),
		}
		if status >= 400 {
			event["errorCode"], event["responseElements"] = s.word("AccessDenied", "InternalError"), nil
		}
	}
	return event
}

func (s *source) arn(service string) string {
	return fmt.Sprintf("arn:aws:%s:eu-west-1:012345678901:%s", service, s.token(8))
}

func (s *source) identity() object {
	if s.chance(0.2) {
		return object{"type": "AWSService", "invokedBy": "autoscaling.amazonaws.com"}
	}
	identity := object{"type": "AssumedRole", "arn": s.arn("sts"), "accountId": "012345678901"}
	s.maybe(0.7, identity, "sessionContext", object{
		"webIdFederationData": object{},
		"attributes": object{
			"mfaAuthenticated": s.oneOf("false", "true", false),
			"creationDate":     s.oneOf(s.timestamp(), s.timestamp(), s.now.Format("Jan 2, 2006 3:04:05 PM")),
		},
	})
	return identity
}

type apiCall struct {
	service, name     string
	request, response any
}

// apiCalls returns one call of each kind. Services give the same names different shapes, and differ in case.
func (s *source) apiCalls() []apiCall {
	instance := "i-0" + s.hex(16)
	instances := object{"items": list{object{"instanceId": instance}}}
	tags := s.some(3, func() (string, any) { return s.label(), s.word("prod", "42", "true", "") })
	tag := object{"key": s.label(), "value": "prod"}
	policy := object{"Version": "2012-10-17", "Statement": list{object{
		"Effect": "Allow", "Action": s.oneOf("s3:*", list{"s3:GetObject", "s3:PutObject"}),
		"Principal": s.oneOf("*", object{"AWS": s.arn("iam")}),
	}}}
	variables := s.some(4, func() (string, any) { return strings.ToUpper(s.label()), s.token(4) })
	return []apiCall{
		{"s3", "GetObject", object{"bucketName": "logs", "key": "2026/" + s.hex(6), "Host": "logs.s3.example"}, nil},
		{"sts", "AssumeRole", object{"roleArn": s.arn("iam"), "durationSeconds": s.spelled(3600, 0.2)}, object{
			"credentials": object{"accessKeyId": "EXAMPLE", "expiration": s.now.Format("Jan 2, 2006, 3:04:05 PM")},
		}},
		{"ec2", "DescribeInstances", object{"instancesSet": instances, "filterSet": object{}, "maxResults": 1000}, nil},
		{"lambda", "TagResource", object{"resource": s.arn("lambda"), "tags": tags}, nil},
		{"kms", "Decrypt", object{"encryptionContext": s.some(2, func() (string, any) {
			return s.word("aws:s3:arn", "aws:lambda:FunctionArn", s.label()), s.arn("s3")
		})}, nil},
		{"ec2", "StopInstances", object{"instancesSet": instances, "force": false}, object{
			"requestId": s.uuid(), "instancesSet": object{"items": list{object{
				"instanceId": instance, "currentState": object{"code": 64, "name": "stopping"},
			}}},
		}},
		{"ecs", "TagResource", object{"resourceArn": s.arn("ecs"), "tags": list{tag}}, nil},
		{"eks", "TagResource", object{"resourceArn": s.arn("eks"), "tags": tags}, nil},
		{"s3", "PutBucketPolicy", object{"bucketName": "logs", "bucketPolicy": policy, "policy": ""}, nil},
		{"s3", "ListObjects", object{"bucketName": "logs", "max-keys": "1000", "list-type": "2", "host": "s3"}, nil},
		{"iam", "CreatePolicy", object{"policyName": "read", "policyDocument": `{"Version":"2012-10-17"}`}, object{
			"policy": object{"arn": s.arn("iam"), "attachmentCount": 0, "isAttachable": true},
		}},
		{"lambda", "GetPolicy", object{"functionName": "resize", "policy": policy}, object{"policy": "{}"}},
		{"lambda", "UpdateFunctionConfiguration", object{
			"functionName": "resize", "timeout": 30, "environment": object{"variables": variables},
		}, object{"state": "Active", "version": "$LATEST", "lastModified": s.timestamp()}},
		{"batch", "SubmitJob", object{"jobName": "nightly", "timeout": object{"attemptDurationSeconds": 60}},
			object{"jobId": s.uuid(), "version": 3, "state": object{"code": 0}}},
		{"dynamodb", "GetItem", object{"tableName": "carts", "key": object{"id": s.uuid()}}, nil},
		{"ssm", "ListCommands", object{"maxResults": "50", "filters": list{tag}, "MaxResults": 50}, nil},
		{"ssm", "GetInventory", object{"filters": object{"platform": list{"Linux"}}}, object{
			"entities": s.some(3, func() (string, any) {
				return "i-0" + s.hex(16), object{"ping": "Online", "cpu": s.amount()}
			}),
		}},
		{"signin", "ConsoleLogin", nil, object{"ConsoleLogin": s.word("Success", "Failure")}},
		{"rds", "DescribeEvents", object{"startTime": s.oneOf(s.timestamp(), s.now.UnixMilli())}, "null"},
		{"autoscaling", "PutScalingPolicy", object{"targetValue": s.amount(), "policyName": "cpu"}, object{
			"policyARN": s.arn("autoscaling"), "alarms": list{},
		}},
	}
}
