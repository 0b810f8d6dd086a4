package variant

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/icefence/icefence/internal/record/decode"
)

var (
	errDamaged = errors.New("a variant is damaged")
	// ErrRepeatedKey is for an object that has a key twice.
	ErrRepeatedKey = errors.New("a variant has an object with the same key twice")
)

// Copy adds a value that any writer has encoded, and checks it.
func (b *Builder) Copy(metadata, value []byte) error {
	return b.copyWith(metadata, value, (*copier).value)
}

// CopyFields is [Builder.Copy] for an Object, whose fields it adds to the open object.
func (b *Builder) CopyFields(metadata, value []byte) error {
	return b.copyWith(metadata, value, func(c *copier, v Value, depth int) error {
		if v.Type() != Object {
			return errDamaged
		}
		return c.members(v, depth)
	})
}

type copier struct {
	*Builder
	metadata Metadata
	// room is how many bytes of the value are still to be read. It runs out if members overlap, which would let a few
	// bytes stand for a huge value.
	room int
}

func (b *Builder) copyWith(metadata, value []byte, walk func(*copier, Value, int) error) (err error) {
	// The readers index as the bytes say, and so panic on an offset that is out of range.
	defer func() {
		if recover() != nil {
			err = errDamaged
		}
	}()
	if metadata[0]&0x0F != version {
		return fmt.Errorf("a variant has version %d, and icefence reads only version %d", metadata[0]&0x0F, version)
	}
	keys, _ := Split(slices.Clip(metadata))
	return walk(&copier{Builder: b, metadata: keys, room: len(value)}, slices.Clip(value), 0)
}

func (c *copier) value(v Value, depth int) error {
	typ := v.Type()
	switch {
	case typ >= Object:
		return c.container(v, depth)
	case typ > UUID:
		return fmt.Errorf("a variant has a value of type %d, which icefence does not know", typ)
	}
	v = v[:v.Size()]
	c.room -= len(v)
	if c.room < 0 || typ == String && !utf8.Valid(v.Bytes()) {
		return errDamaged
	}
	if typ.IsDecimal() {
		if unscaled, scale := v.Decimal(); scale > MaxDigits || !Fits(unscaled, MaxDigits) {
			return errDamaged
		}
	}
	c.data = append(c.data, v...)
	return nil
}

func (c *copier) container(v Value, depth int) error {
	mark := c.Open()
	if err := c.members(v, depth); err != nil {
		return err
	}
	if v.Type() == Array {
		c.CloseArray(mark)
	} else if _, ok := c.CloseObject(mark); !ok {
		return ErrRepeatedKey
	}
	return nil
}

func (c *copier) members(v Value, depth int) error {
	if depth >= decode.DepthCeiling {
		return fmt.Errorf("a variant nests deeper than %d levels", decode.DepthCeiling)
	}
	members := v.Members()
	c.room -= members.values
	if c.room < 0 {
		return errDamaged
	}
	for i := range members.Len {
		if v.Type() == Array {
			c.Element()
		} else if key := c.metadata.Key(members.ID(i)); utf8.Valid(key) {
			c.Key(key)
		} else {
			return errDamaged
		}
		if err := c.value(members.At(i), depth+1); err != nil {
			return err
		}
	}
	return nil
}
