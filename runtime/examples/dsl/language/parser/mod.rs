//! From tokens to a [`Program`], by recursive descent.

mod expressions;
mod statements;

use super::ast::{Block, Expression, Function, Program};
use super::lexer::{Lexeme, Token, lex};
use super::scopes::Scopes;
use super::source::Error;

/// It bounds the recursion of parsing, of resolving a name and of dropping the tree.
const MOST_NESTING: usize = 200;

type Parsed<T> = Result<T, Error>;

#[derive(Default)]
struct Parser<'a> {
    lexemes: Vec<Lexeme<'a>>,
    next: usize,
    nesting: usize,
    is_in_loop: bool,
    scopes: Scopes<'a>,
    expressions: Vec<Expression>,
    functions: Vec<Function>,
}

pub fn parse(source: &str) -> Parsed<Program> {
    let mut parser = Parser { lexemes: lex(source)?, ..Parser::default() };
    parser.scopes.enter_function();
    let body = Block { at: 0, statements: parser.statements()? };
    parser.expect(Token::EndOfFile, "a statement")?;

    let Parser { mut scopes, expressions, mut functions, .. } = parser;
    let main = functions.len();
    functions.push(scopes.leave_function(0, body));
    Ok(Program { expressions, functions, globals: scopes.into_globals()?, main })
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Lexeme<'a> {
        self.peek_past(0)
    }

    fn peek_past(&self, count: usize) -> Lexeme<'a> {
        self.lexemes[(self.next + count).min(self.lexemes.len() - 1)]
    }

    fn advance(&mut self) -> Lexeme<'a> {
        let lexeme = self.peek();
        self.next += 1;
        lexeme
    }

    fn accept(&mut self, token: Token) -> bool {
        let is_next = self.peek().token == token;
        self.next += usize::from(is_next);
        is_next
    }

    fn expect(&mut self, token: Token, wanted: &str) -> Parsed<Lexeme<'a>> {
        if self.peek().token == token { Ok(self.advance()) } else { Err(unexpected(self.peek(), wanted)) }
    }

    fn skip_line_ends(&mut self) {
        while self.accept(Token::EndOfStatement) {}
    }

    /// Items between commas, up to and including `closer`.
    fn list<T>(&mut self, closer: Token, wanted: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.accept(closer) {
            items.push(item(self)?);
            self.skip_line_ends();
            if !self.accept(Token::Comma) {
                self.expect(closer, wanted)?;
                break;
            }
        }
        Ok(items)
    }

    /// Every unbounded recursion of the parser goes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MOST_NESTING {
            return Err(Error::new(self.peek().at, format!("this is nested more than {MOST_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }
}

fn unexpected(found: Lexeme, wanted: &str) -> Error {
    let name = match found.text {
        "" => "the end of the file".into(),
        "\n" => "the end of the line".into(),
        _ if found.token == Token::Text => "a string".into(),
        text => format!("`{text:.40}`"),
    };
    Error::new(found.at, format!("expected {wanted}, found {name}"))
}
