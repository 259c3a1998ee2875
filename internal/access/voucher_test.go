package access

import (
	"errors"
	"reflect"
	"testing"

	"github.com/weirmq/weir/internal/api"
)

func TestAVoucherCarriesExactlyItsGrants(t *testing.T) {
	for _, want := range []*Grants{nil, {Name: "none"}, {Name: "店", Publish: Patterns{"订单.*", " a\"b"}, Admin: Patterns{"x"}}} {
		if got, err := want.Voucher().Grants(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came as %+v, %v", want, got, err)
		}
	}
	for _, bad := range []Voucher{"", "!", "ew"} {
		if _, err := bad.Grants(); !errors.Is(err, api.ErrDenied) {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}
