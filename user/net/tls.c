#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>
#include <unistd.h>

static const char *tls_reason(void)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
						    : ERR_reason_error_string(code);

	ERR_clear_error();
	return reason ? reason : "OpenSSL gives no reason";
}

static const char *first_unusable(SSL_CTX *context, const struct tls_files *files)
{
	const char *key = files->key ? files->key : files->certificate;

	if (files->authorities && !SSL_CTX_load_verify_file(context, files->authorities))
		return files->authorities;
	if (files->certificate && !SSL_CTX_use_certificate_chain_file(context, files->certificate))
		return files->certificate;
	if (key && (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) ||
		    !SSL_CTX_check_private_key(context)))
		return key;
	return NULL;
}

int tls_files_check(const struct tls_files *files, struct error *error)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	const char *unusable;

	if (!context)
		return error_set(error, -EINVAL, "cannot set up TLS: %s", tls_reason());
	SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or it would ask on the terminal */
	unusable = first_unusable(context, files);
	SSL_CTX_free(context);
	if (!unusable)
		return 0;
	return error_set(
		error, -EINVAL,
		"cannot use %s: %s\n"
		"Give PEM files. A key must match its certificate, and have no passphrase.",
		unusable, tls_reason());
}

/* libcurl knows only the path of the system that built it, and the static binary runs on any. */
const char *tls_system_authorities(void)
{
	static const char *const bundles[] = {
		"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Alpine, Arch, NixOS */
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora, RHEL, Amazon Linux
								      */
		"/etc/pki/tls/certs/ca-bundle.crt",		     /* their older name for it */
		"/etc/ssl/ca-bundle.pem",			     /* SUSE */
		"/etc/ssl/cert.pem",				     /* LibreSSL's systems */
	};
	const char *chosen = getenv("SSL_CERT_FILE");

	if (chosen && !access(chosen, R_OK))
		return chosen;
	for (size_t i = 0; i < ARRAY_SIZE(bundles); i++)
		if (!access(bundles[i], R_OK))
			return bundles[i];
	return NULL;
}
