-- A role, and a database that only it may enter. Safe to repeat, and the password follows the Secret.
\set ON_ERROR_STOP on
\set VERBOSITY terse
\getenv role ROLE
\getenv password PASSWORD
\getenv database DATABASE

-- A statement that fails would be logged with its password.
SET log_min_error_statement = panic;

SELECT format('CREATE ROLE %I', :'role')
WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'role') \gexec
ALTER ROLE :"role" LOGIN PASSWORD :'password';

SELECT format('CREATE DATABASE %I OWNER %I', :'database', :'role')
WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = :'database') \gexec
REVOKE ALL ON DATABASE :"database" FROM PUBLIC;
