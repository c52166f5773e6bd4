from monitors.checks.masking import is_masked

SECRET = """
    password PASSWORD2 passwordhash password_salt password_hint password_reset_url user_pass pass_hash pwd
    pw_hash passcode secret secret_answer SecretAnswer secret_key_base client_secret_hash webhook_secret
    security_answer security_answer_1 mothers_maiden_name recovery_code backup_codes 2fa_code
    verification_code otp otp_seed totp_secret seed_phrase private_key_pem apiKey APIKEY api_key_prod
    aws_secret_access_key storage_account_key license_key token token_hash refresh_token_encrypted
    access_tokens id_token githubtoken jwt session_cookie cookie_value credentials credentials_json
    authorization_header connection_string pin card_pin pin_hash cvv CVV2 card_security_code card_number
    creditCardNo cc_num credit_card ssn customer_ssn social_security_number iban payee_iban
    bank_account_number passport_number national_id tax_id drivers_license_number
    auth_header slack_webhook_url GITHUB_PAT vault_token_prod card_verification_value
"""
HARMLESS = """
    secretary_id secretary secretariat secret_id secret_name is_secret token_count token_type token_symbol
    tokens prompt_tokens price_per_token token_expires_at access_token_expiry passenger passenger_count pass
    pass_rate boarding_pass bypass compass passed passport_country key_account account_key subscription_key
    customer_key key keyword public_key api_key_id has_password password_changed_at password_reset_date
    password_length passwordless failed_password_attempts days_since_password_change otp_enabled cvv_result
    iban_country card_type card_last4 cookie_consent authorization_status author identified_at session_id seed
    random_seed answer survey_answer country_code promo_code shipping spin pinned hotpot business_name
    tax_amount tax_identifier_type social_security_tax credit_card_fee discard_note
    scorecard_number password_reset_requested jwt_issuer api_keyword social_security_net
"""


def test_a_column_that_is_named_like_a_secret_is_masked():
    assert [name for name in SECRET.split() if not is_masked(name, ())] == []


def test_a_column_that_only_sounds_like_one_or_tells_about_one_is_not():
    assert [name for name in HARMLESS.split() if is_masked(name, ())] == []
