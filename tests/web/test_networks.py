import pytest

from distcrawl.web.networks import kind_of_address, kind_opened_by


@pytest.mark.parametrize(
    ("kind", "addresses"),
    [
        ("loopback", "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        ("private", "10.0.0.1 172.31.0.1 192.168.1.1 100.64.0.1 fd00::1 fec0::1 ::ffff:10.0.0.1"),
        ("link-local", "169.254.1.1 fe80::1"),
        ("reserved", "0.0.0.0 :: 224.0.0.1 255.255.255.255 198.18.0.1 ff02::1 ::7f00:1"),
        (None, "1.2.3.4 172.32.0.1 2600::1 64:ff9b::102:304 ::ffff:1.2.3.4"),
    ],
)
def test_an_address_has_the_kind_of_where_it_leads(kind, addresses):
    assert [kind_of_address(address) for address in addresses.split()] == [kind] * len(
        addresses.split()
    )


def test_a_seed_opens_only_the_kind_that_it_spells():
    hosts = ["localhost", "app.localhost", "::1", "10.1.2.3", "1.2.3.4", "notlocalhost", "host1"]
    assert [kind_opened_by(host) for host in hosts] == [*3 * ["loopback"], "private", *3 * [None]]
