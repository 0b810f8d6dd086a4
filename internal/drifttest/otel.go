package drifttest

import (
	"fmt"
	"maps"
	"slices"
)

// otlp returns an export request of spans or logs, in OTLP's JSON encoding.
func (s *source) otlp() object {
	resource := object{"attributes": keyValues(s.resource())}
	scope := object{"name": s.word("net/http", "io.opentelemetry.jdbc", "@opentelemetry/instrumentation-http")}
	s.maybe(0.6, scope, "version", s.oneOf("1.4.0", "0.52.1"))
	var items list
	isLog := s.chance(0.4)
	for range 1 + s.IntN(2) {
		items = append(items, s.otlpItem(isLog))
	}
	if isLog {
		logs := list{object{"scope": scope, "logRecords": items}}
		return object{"resourceLogs": list{object{"resource": resource, "scopeLogs": logs}}}
	}
	spans := list{object{"scope": scope, "spans": items}}
	return object{"resourceSpans": list{object{"resource": resource, "scopeSpans": spans}}}
}

func (s *source) otlpItem(isLog bool) object {
	// Encoders differ over whether a 64-bit integer is a string, and whether an enum is a number.
	nanos := any(s.now.UnixNano())
	if s.rolledOut(0.3) {
		nanos = fmt.Sprint(nanos)
	}
	item := object{"traceId": s.hex(32), "spanId": s.hex(16), "attributes": keyValues(s.attributes(false))}
	if isLog {
		item["timeUnixNano"], item["body"], item["severityNumber"] = nanos, anyValue(s.body()), 9
		if s.rolledOut(0.5) {
			item["severityNumber"] = s.oneOf(17, "SEVERITY_NUMBER_ERROR")
		}
		return item
	}
	item["name"], item["startTimeUnixNano"], item["kind"], item["status"] = "GET /cart", nanos, 2, object{}
	if s.rolledOut(0.4) {
		item["kind"] = s.oneOf(3, "SPAN_KIND_SERVER")
		item["status"] = object{"code": s.oneOf(2, "STATUS_CODE_ERROR"), "message": "upstream timed out"}
	}
	s.maybe(0.7, item, "parentSpanId", s.oneOf("", s.hex(16)))
	s.maybe(0.1, item, "events", list{object{
		"name": "exception", "timeUnixNano": nanos, "attributes": keyValues(object{"exception.type": "Timeout"}),
	}})
	return item
}

func keyValues(attributes object) list {
	pairs := list{}
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		pairs = append(pairs, object{"key": key, "value": anyValue(attributes[key])})
	}
	return pairs
}

func anyValue(value any) object {
	switch value := value.(type) {
	case string:
		return object{"stringValue": value}
	case bool:
		return object{"boolValue": value}
	case int:
		return object{"intValue": value}
	case int64:
		return object{"intValue": fmt.Sprint(value)}
	case float64:
		return object{"doubleValue": value}
	case object:
		return object{"kvlistValue": object{"values": keyValues(value)}}
	case list:
		var values list
		for _, element := range value {
			values = append(values, anyValue(element))
		}
		return object{"arrayValue": object{"values": values}}
	}
	return object{}
}

// flatOtel returns a span or a log as exporters to search engines write them, with attributes as an object's keys.
func (s *source) flatOtel() object {
	event := object{
		"timestamp": s.timestamp(), "trace_id": s.hex(32), "span_id": s.hex(16), "resource": s.resource(),
		"attributes": s.attributes(true),
	}
	if s.rolledOut(0.7) && s.chance(0.2) {
		event["timestamp"] = s.now.UnixMilli()
	}
	if s.chance(0.5) {
		event["body"], event["severity"] = s.body(), s.oneOf("INFO", "warn", "ERROR")
		s.maybe(s.progress/4, event, "Severity", 9+s.IntN(9))
		return event
	}
	event["name"], event["duration_ms"], event["status"] = "GET /cart", s.amount(), "OK"
	if s.rolledOut(0.5) {
		event["status"] = object{"code": s.IntN(3), "message": s.oneOf(nil, "upstream timed out")}
	}
	return event
}

func (s *source) body() any {
	if s.rolledOut(0.2) && s.chance(0.4) {
		return object{"msg": "order placed", "order": object{"id": s.oneOf(1000+s.IntN(9000), "ord_"+s.token(8))}}
	}
	return s.word("request served", "cache miss", "retrying in 2s")
}

func (s *source) resource() object {
	resource := object{
		"service.name": s.word("cart", "checkout", "search"), "host.name": fmt.Sprint("node-", s.IntN(40)),
		"telemetry.sdk.language": s.word("go", "java", "nodejs"), "process.pid": s.spelled(1000+s.IntN(9000), 0.6),
		"service.version": 2,
	}
	if s.rolledOut(0.2) {
		resource["service.version"] = s.oneOf(2.1, "2.1.3")
	}
	s.maybe(0.5, resource, "k8s.pod.uid", s.uuid())
	s.maybe(0.3, resource, "k8s.pod.label."+s.label(), s.word("blue", "green", "true"))
	return resource
}

// attributes follows the semantic conventions as loosely as applications do.
func (s *source) attributes(flat bool) object {
	attributes := object{}
	switch {
	case s.chance(0.25):
		attributes["db.system"], attributes["db.statement"] = "postgresql", "SELECT * FROM carts WHERE id = $1"
		attributes["db.rows_affected"] = s.oneOf(0, 1, 12, nil)
	case s.chance(0.15):
		attributes["messaging.system"], attributes["messaging.kafka.offset"] = "kafka", int64(1000+s.IntN(1e9))
	case !flat:
		status := s.status()
		attributes["http.method"], attributes["http.status_code"] = "GET", s.oneOf(status, int64(status))
	case s.rolledOut(0.5):
		attributes["http.request.method"], attributes["http.response.status_code"] = "POST", s.status()
		attributes["http.request.header.accept"] = s.oneOf("*/*", list{"text/html", "*/*"})
	default:
		attributes["http.method"], attributes["http.status_code"] = "GET", s.spelled(s.status(), 0.15)
		s.maybe(0.1, attributes, "http", object{"method": "get", "flavor": s.oneOf(2, 1.1)})
	}
	s.maybe(0.5, attributes, "net.peer.port", s.oneOf(443, 8080, 5432, 443, "443", "https"))
	s.maybe(0.4, attributes, "app.cart.total", s.amount())
	s.maybe(0.3, attributes, s.word("user.id", "user.ID"), s.oneOf(1000+s.IntN(1e6), 1000+s.IntN(1e6), s.uuid()))
	s.maybe(0.2, attributes, "error", s.oneOf(false, false, true, "timeout", object{"kind": "io"}))
	s.maybe(0.3, attributes, "feature_flag."+s.label(), s.oneOf(true, false, "control"))
	s.maybe(0.1, attributes, "app.cart.item."+s.hex(8), 1+s.IntN(4))
	return attributes
}
