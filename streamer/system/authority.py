"""A certificate authority whose name constraints limit it to private networks."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from streamer.errors import TonewatchError
from streamer.system.local_names import DOMAINS, NETWORKS, Name
from streamer.system.private_file import write_private_file
from streamer.system.tls import AUTHORITY_FILE

SECRET_FILE = "authority-secret.pem"
# A Pi may be set up before its clock is, so the authority's dates do not depend on the clock.
_AUTHORITY_START = datetime(2020, 1, 1, tzinfo=UTC)
_AUTHORITY_END = datetime(2099, 1, 1, tzinfo=UTC)
# Apple's systems refuse a server's certificate that lasts for more than 825 days.
_BACKDATING, _LIFETIME = timedelta(days=30), timedelta(days=770)
_RENEWAL_MARGIN = timedelta(days=385)


@dataclass(frozen=True)
class Credentials:
    """A certificate and its key. They are stored in one file, so that they always match."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Raise ValueError unless the data holds both."""
        try:
            certificate = x509.load_pem_x509_certificate(data)
            key = serialization.load_pem_private_key(data, None)
            if isinstance(key, ec.EllipticCurvePrivateKey) and (
                key.public_key() == certificate.public_key()
            ):
                return cls(certificate, key)
        except (TypeError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
            raise ValueError(error) from error
        raise ValueError("the key is not the certificate's")

    def to_public_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    def to_secret_pem(self) -> bytes:
        return self.to_public_pem() + self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


class Authority(Credentials):
    @classmethod
    def create(cls) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        # A phone may trust several, and distinguishes them by name.
        name = _create_name(f"Tonewatch authority {secrets.token_hex(3).upper()}")
        permitted = [*map(x509.DNSName, DOMAINS), *map(x509.IPAddress, NETWORKS)]
        certificate = (
            _create_builder(name, name, key, _AUTHORITY_START, _AUTHORITY_END, is_authority=True)
            .add_extension(x509.NameConstraints(permitted, None), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate, key)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            authority = cls.parse(path.read_bytes())
            authority.certificate.verify_directly_issued_by(authority.certificate)
            authority.certificate.extensions.get_extension_for_class(x509.NameConstraints)
        except (ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound) as error:
            raise TonewatchError(
                f"{path} is damaged, or is not an authority from `tonewatch authority --share`"
            ) from error
        return authority

    @classmethod
    def load_or_create(cls, directory: Path) -> Self:
        """Return the authority in `directory`, creating it on first use."""
        if not (directory / SECRET_FILE).exists():
            cls.create().store(directory)
        return cls.read(directory / SECRET_FILE)

    def store(self, directory: Path) -> None:
        directory.mkdir(0o700, parents=True, exist_ok=True)
        write_private_file(directory / SECRET_FILE, self.to_secret_pem())
        write_private_file(directory / AUTHORITY_FILE, self.to_public_pem())

    @property
    def name(self) -> str:
        return self.certificate.subject.rfc4514_string().removeprefix("CN=")

    @property
    def fingerprint(self) -> str:
        """Return the SHA-256 digest, as a phone shows it."""
        return self.certificate.fingerprint(hashes.SHA256()).hex(" ").upper()

    def issue(self, names: Iterable[Name], now: datetime) -> Credentials:
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = [
            x509.DNSName(name) if isinstance(name, str) else x509.IPAddress(name)
            for name in sorted(names, key=str)
        ]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        subject = _create_name("Tonewatch server")
        certificate = (
            _create_builder(
                subject, self.certificate.subject, key, now - _BACKDATING, now + _LIFETIME
            )
            .add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self.key, hashes.SHA256())
        )
        return Credentials(certificate, key)

    def is_current(self, credentials: Credentials, names: set[Name], now: datetime) -> bool:
        """Whether this authority issued it, it covers `names`, and it is valid for another year."""
        certificate = credentials.certificate
        try:
            certificate.verify_directly_issued_by(self.certificate)
            extension = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        except ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound:
            return False
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        covers_names = names <= {name.value for name in extension.value}
        return covers_names and start <= now < end - _RENEWAL_MARGIN


def _create_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _create_builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    start: datetime,
    end: datetime,
    is_authority: bool = False,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    public = key.public_key()
    return (
        x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), start, end)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
    )
