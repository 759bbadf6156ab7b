import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.fabric.support import MockService
from tests.gateway.processes import wait_for


def write_certificate(path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


def test_nothing_is_sent_to_a_service_whose_certificate_is_not_trusted(tmp_path, open_agent):
    certificate, context = write_certificate(tmp_path / "service.pem"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with closing(MockService(context)) as mock:
        agent = open_agent(mock.url)
        agent.emit("position")
        wait_for(lambda: "certificate verify failed" in agent.problem)
        assert (agent.close(0), mock.bodies) == (False, [])
        assert open_agent(mock.url, ca=certificate).close(60)
        assert len(mock.events) == 1
