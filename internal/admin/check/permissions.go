package check

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/icefence/icefence/internal/kafka"
)

// These checks change nothing: the broker authorizes each request first, and then either rejects it or only reads.

func (c *checker) permissions(ctx context.Context) []Line {
	cfg, id := c.Config, kafka.CoordinatorID(c.Config.Group)
	checks := []func(context.Context) []Line{
		c.sourceTopics, c.controlTopic, func(ctx context.Context) []Line { return c.group(ctx, cfg.Group) },
	}
	if c.coordinates() {
		checks = append(checks, func(ctx context.Context) []Line { return c.group(ctx, id) }, c.transactionalID)
	}
	return each(ctx, checks, func(ctx context.Context, check func(context.Context) []Line) []Line {
		// A new cluster creates its internal topics at the first request about a group.
		ctx, cancel := context.WithTimeout(ctx, 2*kafka.CallTimeout)
		defer cancel()
		return check(ctx)
	})
}

func (s subject) denied(operations string) Line {
	return s.line(Fail, "not authorized; grant %s on the %s %s", operations, s.kind, s.name)
}

// describe asks which operations the principal may do on each topic.
func (c *checker) describe(ctx context.Context, topics ...string) ([]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return nil, kafka.Explain(c.Config.KafkaOptions(), err)
	}
	described := slices.DeleteFunc(response.Topics,
		func(topic kmsg.MetadataResponseTopic) bool { return topic.Topic == nil })
	if len(described) != len(topics) {
		return nil, errors.New("the broker did not answer for every topic")
	}
	slices.SortFunc(described, func(a, b kmsg.MetadataResponseTopic) int { return strings.Compare(*a.Topic, *b.Topic) })
	return described, nil
}

var operationNames = map[kmsg.ACLOperation]string{kmsg.ACLOperationRead: "Read", kmsg.ACLOperationWrite: "Write"}

// judgeTopic checks a topic for the needed operations.
func judgeTopic(topic kmsg.MetadataResponseTopic, needed ...kmsg.ACLOperation) Line {
	s, err := subject{"topic", *topic.Topic}, kerr.ErrorForCode(topic.ErrorCode)
	var all, lacking []string
	for _, operation := range needed {
		all = append(all, operationNames[operation])
		if err != nil || topic.AuthorizedOperations&(1<<operation) == 0 {
			lacking = append(lacking, operationNames[operation])
		}
	}
	leaderless := func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return s.line(Fail, "it does not exist; create it, or check `topic`")
	case err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed):
		return s.fail(err)
	case err == nil && topic.AuthorizedOperations == math.MinInt32:
		return s.line(Warn, "the broker does not tell permissions; see that %s is granted", strings.Join(all, " and "))
	case len(lacking) > 0:
		return s.denied(strings.Join(lacking, " and "))
	case slices.ContainsFunc(topic.Partitions, leaderless):
		return s.line(Fail, "a partition has no leader; start its brokers")
	}
	return s.line(OK, "may %s; partitions: %d", strings.Join(all, " and "), len(topic.Partitions))
}

func (c *checker) sourceTopics(ctx context.Context) (lines []Line) {
	s := subject{"topic", "*"}
	topics, err := kafka.SelectedTopics(ctx, c.Client, c.Config.KafkaOptions(), &c.Config.Deployment)
	if err != nil {
		return []Line{s.fail(err)}
	}
	described, err := c.describe(ctx, topics...)
	if err != nil {
		return []Line{s.fail(err)}
	}
	clashes := c.Config.Clashes(topics)
	for _, topic := range described {
		line := judgeTopic(topic, kmsg.ACLOperationRead)
		switch clash := clashes[*topic.Topic]; {
		case line.Result != OK:
		case clash != "":
			line.Result, line.Message = Fail, clash
		case c.coordinates() && topic.AuthorizedOperations&(1<<kmsg.ACLOperationDescribeConfigs) == 0:
			line.Result = Warn
			line.Message += "; to be warned before retention takes unread records, grant DescribeConfigs too"
		}
		lines = append(lines, line)
	}
	return lines
}

func (c *checker) controlTopic(ctx context.Context) []Line {
	s := subject{"topic", c.Config.ControlTopic}
	described, err := c.describe(ctx, s.name)
	if err != nil {
		return []Line{s.fail(err)}
	}
	if described[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return []Line{c.missingControlTopic(ctx, s)}
	}
	line := judgeTopic(described[0], kmsg.ACLOperationRead, kmsg.ACLOperationWrite)
	if line.Result != Fail {
		if _, err := kafka.FindControlTopic(ctx, c.Client, c.Config.KafkaOptions()); err != nil {
			line = s.fail(err)
		} else if err := kafka.CheckControlReplicas(ctx, c.Client, c.Config.KafkaOptions()); err != nil {
			line = s.line(Warn, "%v", err)
		} else if err := kafka.CheckControlLimit(ctx, c.Client, c.Config.KafkaOptions()); err != nil {
			line = s.line(Warn, "%v", err)
		}
	}
	return []Line{line}
}

func (c *checker) missingControlTopic(ctx context.Context, s subject) Line {
	if c.coordinates() {
		switch err := kafka.MayCreateControlTopic(ctx, c.Client, c.Config.KafkaOptions()); {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return s.denied("Create")
		case err != nil:
			return s.fail(err)
		}
	}
	return s.line(Warn, "the first coordinator creates it; check again then, "+
		"since Read and Write cannot be tried before")
}

// group sends the heartbeat of a member that does not exist.
func (c *checker) group(ctx context.Context, group string) []Line {
	s, request := subject{"group", group}, kmsg.NewPtrHeartbeatRequest()
	request.Group, request.MemberID, request.Generation = group, "icefence-check", -1
	response, err := request.RequestWith(ctx, c.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		return []Line{s.denied("Read")}
	case err != nil && !errors.Is(err, kerr.UnknownMemberID) && !errors.Is(err, kerr.GroupIDNotFound):
		return []Line{s.fail(kafka.Explain(c.Config.KafkaOptions(), err))}
	}
	return []Line{s.line(OK, "may Read")}
}

// transactionalID sends a request for a producer that does not exist, since InitProducerID would fence the coordinator.
func (c *checker) transactionalID(ctx context.Context) []Line {
	s, request := subject{"transactional id", kafka.CoordinatorID(c.Config.Group)}, kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.Group, request.ProducerID = s.name, c.Config.Group, math.MaxInt64
	response, err := request.RequestWith(ctx, c.Client)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	afterAuthorization := []*kerr.Error{
		kerr.InvalidProducerIDMapping, kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidTxnState,
		kerr.ConcurrentTransactions,
		kerr.GroupAuthorizationFailed, // The group has its own line.
	}
	switch answer, _ := errors.AsType[*kerr.Error](err); {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		return []Line{s.denied("Write")}
	case err != nil && !slices.Contains(afterAuthorization, answer):
		const remedy = "see that the cluster has the brokers that transaction.state.log.replication.factor asks for"
		return []Line{s.line(Fail, "%v; %s", err, remedy)}
	}
	return []Line{s.line(OK, "may Write")}
}
