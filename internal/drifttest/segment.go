package drifttest

import (
	"fmt"
	"time"
)

// segment returns a track, identify or page call.
func (s *source) segment() object {
	event := object{
		"messageId": s.uuid(), "anonymousId": s.uuid(), "timestamp": s.timestamp(), "userId": s.IntN(1e6),
		"context": s.context(), "integrations": s.integrations(), "version": 2,
	}
	if s.rolledOut(0.3) {
		event["userId"] = s.oneOf(nil, fmt.Sprint(event["userId"]), "usr_"+s.token(12))
	}
	s.maybe(0.5, event, "sentAt", s.oneOf(s.timestamp(), s.timestamp(), s.now.Format(time.RFC1123Z)))
	switch {
	case s.chance(0.25):
		event["type"], event["traits"] = "identify", s.traits()
	case s.chance(0.26):
		event["type"], event["name"] = "page", s.word("Home", "Pricing")
		event["properties"] = object{
			"path": "/pricing", s.word("url", "url", "URL"): "https://shop.example/pricing", "referrer": "",
			"title": s.oneOf("Pricing", 404), "search": s.oneOf("", "?q=1", object{"q": "shoes"}),
		}
	default:
		event["type"] = "track"
		event["event"], event["properties"] = s.tracked()
	}
	return event
}

func (s *source) context() object {
	context := object{
		"library": object{"name": "analytics.js", "version": s.oneOf("4.1.0", "next-1.7")}, "ip": s.ip(),
		"locale": "en-GB",
	}
	s.maybe(0.4, context, "screen", object{"width": 390, "height": 844, "density": 1 + s.amount()})
	s.maybe(0.3, context, "app", object{"build": s.spelled(545, 0.2), "version": s.oneOf(3, 3.1, "3.1.2")})
	s.maybe(0.2, context, "campaign", object{"name": "spring", s.word("source", "Source"): "mail"})
	s.maybe(0.3, context, "experiments", s.some(3, func() (string, any) { return s.uuid(), s.oneOf("a", "b", 0) }))
	return context
}

func (s *source) integrations() object {
	integrations := object{}
	s.maybe(0.6, integrations, "All", s.chance(0.8))
	s.maybe(0.3, integrations, s.word("Google Analytics", "Mixpanel", "Customer.io", "Facebook Pixel"), false)
	s.maybe(0.3, integrations, "Amplitude", true)
	if s.rolledOut(0.3) {
		s.maybe(0.4, integrations, "Amplitude", object{"session_id": s.now.UnixMilli()})
	}
	return integrations
}

func (s *source) traits() object {
	traits := object{
		"email": s.token(6) + "@mail.example", "plan": s.oneOf("free", "pro"), "logins": s.IntN(50),
		"createdAt": s.timestamp(), "address": object{"address1": "1 High St", "address2": nil, "zip": 10115},
	}
	if s.rolledOut(0.25) {
		traits["plan"] = s.oneOf("pro", object{"id": 3, "name": "pro"})
		traits["createdAt"] = s.oneOf(s.timestamp(), s.now.Unix(), s.now.Format(time.DateOnly))
		traits["address"] = s.oneOf("1 High St, Leeds", object{"zip": "LS1 4AP"}, object{"zip": "01067"})
	}
	s.maybe(0.2, traits, "Email", s.token(6)+"@work.example")
	s.maybe(0.4, traits, "age", s.oneOf(31, 44, 27, "35", "n/a"))
	s.maybe(0.7, traits, s.label(), s.oneOf(true, "yes", s.IntN(10)))
	s.maybe(0.3, traits, "visits", s.some(3, func() (string, any) {
		return s.now.AddDate(0, 0, -s.IntN(30)).Format(time.DateOnly), 1 + s.IntN(9)
	}))
	s.maybe(0.1, traits, "", "unnamed field of a form")
	return traits
}

func (s *source) tracked() (name string, properties object) {
	product := func() object {
		return object{
			"product_id": s.oneOf(s.IntN(1e4), s.IntN(1e4), "p-"+s.hex(4)), "price": s.amount(), "quantity": 1,
		}
	}
	switch s.IntN(min(9, 3+int(s.progress*12))) {
	case 0:
		return "Product Viewed", product()
	case 1:
		return "Order Completed", object{
			"revenue": s.amount(), "currency": "EUR", "coupon": s.oneOf(nil, "", "SPRING", false),
			"products": list{product(), product()}, "status": s.word("paid", "pending"),
		}
	case 2, 3:
		return "Request Finished", object{
			"status": s.spelled(s.status(), 0.2), "latency": object{"p50": s.amount(), "p95": 180, "p99": 900},
		}
	case 4:
		return "Cart Updated", object{
			"quantities": s.some(4, func() (string, any) { return fmt.Sprint("sku", s.IntN(5000)), 1 + s.IntN(3) }),
			"revenue":    s.oneOf(s.amount(), "$12.50"), "products": s.oneOf(2, list{"p-1", "p-2"}),
		}
	case 5:
		return "Links Clicked", object{"links": s.some(3, func() (string, any) {
			return "https://shop.example/p/" + s.token(5), object{"count": 1 + s.IntN(3), "seconds": s.amount()}
		})}
	case 6:
		return "Invoices Paid", object{"Revenue": s.amount(), "by_customer": s.some(3, func() (string, any) {
			return "cus_" + s.token(14), s.amount()
		})}
	case 7:
		return "Survey Answered", object{
			"answers": s.some(4, func() (string, any) { return s.label(), s.oneOf("yes", 5, list{"a", "b"}) }),
		}
	}
	return "Video Played", object{"position": s.amount(), "sound": s.oneOf(true, 80), "title": "Intro", "$os": "iOS"}
}
